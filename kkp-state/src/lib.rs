//! The kOps state store clientset.
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The layers, from the bottom up: model, validation, vfs, backend, clientset.
mod backend;
mod clientset;
#[cfg(feature = "conformance")]
pub mod conformance;
pub mod model;
mod random;
mod validation;
pub mod vfs;

pub use backend::listing::{Broken, Listing};
pub use clientset::{
    Addons, Clientset, CopyOptions, DeleteOptions, DeletePlan, InstanceGroups, KeyStore, Manifest,
    SecretStore, SshCredentials,
};
pub use kkp_core::{
    self, Environment, Error, ErrorKind, Recovery, Report, Result, async_trait, k8s_openapi, kube, secrecy,
    serde_json,
};
pub use kube::core::Selector;
pub use model::{Cluster, InstanceGroup, Keyset};
#[cfg(feature = "object-store")]
pub use object_store;
pub use validation::UpdateOptions;
pub use vfs::VfsContext;
