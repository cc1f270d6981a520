//! The one API over both back ends.

mod addons;
mod certificates;
mod clusters;
mod collection;
mod copy;
mod delete;
mod groups;
mod keys;
#[cfg(feature = "pki")]
mod kubeconfig;
mod manifest;
mod manifest_rules;
mod other_clusters;
mod paths;
mod plan;
mod scope;
mod secrets;
mod ssh;
mod store;
mod warnings;

pub use addons::Addons;
pub use certificates::StoredCertificate;
pub use copy::CopyOptions;
pub use delete::{DeleteOptions, DeletePlan};
pub use groups::InstanceGroups;
pub use keys::KeyStore;
#[cfg(feature = "pki")]
pub use kubeconfig::KubeconfigOptions;
pub use manifest::Manifest;
pub use plan::{Applied, Failure, Plan, PlanOptions};
pub use scope::ClusterScope;
pub use secrets::SecretStore;
pub use ssh::SshCredentials;
pub use store::Clientset;
