#![doc = include_str!("../README.md")]

pub mod config_var;
mod lookup;
mod manager;
mod migration;
mod namespaces;
pub mod providers;
mod resolver;
mod source;
mod table;

pub use kkp_core::{self, Cluster, Error, ErrorKind, Result, async_trait, k8s_openapi, kube, secrecy};
pub use manager::{CredentialsManager, FINALIZER, MIRROR_NAME};
pub use namespaces::CredentialNamespaces;
pub use providers::Credentials;
pub use resolver::{CredentialResolver, ResolveOptions};
pub use source::{MemorySecrets, SecretData, SecretSource};
