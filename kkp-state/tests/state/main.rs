//! The clientset on memory, folders, real MinIO and a real API server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod backends;
mod buckets;
mod copy;
mod delete;
mod fixture;
mod input;
mod keys;
mod samples;
mod validation;
mod yaml;
