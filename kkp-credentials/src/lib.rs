#![doc = include_str!("../README.md")]

#[cfg(feature = "runtime")]
mod cached;
pub mod config_var;
#[cfg(feature = "runtime")]
mod controller;
mod lookup;
mod manager;
mod migration;
mod namespaces;
pub mod providers;
mod resolver;
mod source;
mod table;

pub use kkp_core::{
    self, Cluster, Error, ErrorKind, Progress, Reconciled, Recovery, Report, Result, async_trait,
    k8s_openapi, kube, secrecy, serde_json,
};
pub use manager::{CredentialsManager, FINALIZER, MIRROR_NAME};
pub use namespaces::CredentialNamespaces;
pub use providers::Credentials;
pub use resolver::{CredentialResolver, ResolveOptions};
pub use source::{MemorySecrets, SecretData, SecretSource};
#[cfg(feature = "runtime")]
pub use {cached::CachedSecrets, controller::CredentialsController};
