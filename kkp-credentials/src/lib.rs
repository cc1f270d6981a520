#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each module uses only those before it: source, providers, preset, resolve, manager, controller.
#[cfg(feature = "runtime")]
mod controller;
mod manager;
mod preset;
pub mod providers;
mod resolve;
mod source;

#[cfg(feature = "runtime")]
pub use controller::CredentialsController;
pub use kkp_core::{
    self, Cluster, Error, ErrorKind, Progress, Reconciled, Recovery, Report, Result, async_trait,
    k8s_openapi, kube, secrecy, serde_json,
};
pub use manager::credentials_manager::{CredentialsManager, FINALIZER, MIRROR_NAME};
pub use preset::{Preset, PresetSpec, PresetUser};
pub use providers::options::ResolveOptions;
pub use providers::table::Credentials;
pub use resolve::cluster::CredentialResolver;
pub use resolve::config_var;
#[cfg(feature = "runtime")]
pub use source::cached::CachedSecrets;
pub use source::data::SecretData;
pub use source::fallback::FallbackSecrets;
pub use source::memory::MemorySecrets;
pub use source::namespaces::CredentialNamespaces;
pub use source::secret_source::{SecretChanges, SecretSource};

/// What the providers share. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::resolve::cluster::Rotations;
    pub use crate::resolve::config_var::reader::{Node, SHARED_KEYS, is_set};
}
