#![doc = include_str!("../README.md")]

mod backend;
mod clientset;
#[cfg(feature = "conformance")]
pub mod conformance;
mod manifest;
pub mod model;
mod validation;
pub mod vfs;

pub use clientset::{
    Addons, Broken, Clientset, CopyOptions, DeleteOptions, DeletePlan, InstanceGroups, KeyStore, Listing,
    SecretStore, SshCredentials, UpdateOptions,
};
pub use kkp_core::{
    self, Environment, Error, ErrorKind, Recovery, Report, Result, async_trait, k8s_openapi, kube, secrecy,
    serde_json,
};
pub use kube::core::Selector;
pub use manifest::Manifest;
pub use model::{Cluster, InstanceGroup, Keyset};
#[cfg(feature = "object-store")]
pub use object_store;
pub use vfs::VfsContext;

fn random() -> Result<u64> {
    getrandom::u64().map_err(|_| Error::new(ErrorKind::Unavailable, "the system gives no random numbers"))
}
