//! The two ways in which kOps keeps its objects, behind two small traits. Rules live in the clientset.

mod crd_form;
pub(crate) mod file_blobs;
pub(crate) mod files;
pub(crate) mod listing;
pub(crate) mod namespace;
pub(crate) mod rest;
pub(crate) mod rest_blobs;
mod rest_marks;
pub(crate) mod storage;
