//! The kOps state store clientset.
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The layers, from the bottom up: model, pki, validation, vfs, backend, clientset.
mod backend;
mod clientset;
#[cfg(feature = "conformance")]
pub mod conformance;
pub mod model;
#[cfg(feature = "pki")]
mod pki;
mod random;
mod recent_writes;
mod validation;
pub mod vfs;

pub use backend::listing::{Broken, Listing};
#[cfg(feature = "pki")]
pub use clientset::KubeconfigOptions;
pub use clientset::{
    Addons, Applied, Clientset, ClusterScope, CopyOptions, DeleteOptions, DeletePlan, Failure,
    InstanceGroups, KeyStore, Manifest, Plan, PlanOptions, SecretStore, SshCredentials, StoredCertificate,
};
pub use kkp_core::{
    self, Environment, Error, ErrorKind, Recovery, Report, Result, Warning, async_trait, k8s_openapi, kube,
    secrecy, serde_json,
};
pub use kube::core::Selector;
pub use model::{Cluster, Edit, InstanceGroup, Keyset};
#[cfg(feature = "object-store")]
pub use object_store;
pub use validation::UpdateOptions;
pub use vfs::VfsContext;
