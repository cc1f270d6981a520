//! The one API over both back ends.

mod addons;
mod apply;
mod clusters;
mod collection;
mod copy;
mod delete;
mod groups;
mod keys;
mod manifest;
mod other_clusters;
mod paths;
mod secrets;
mod ssh;
mod store;

pub use addons::Addons;
pub use copy::CopyOptions;
pub use delete::{DeleteOptions, DeletePlan};
pub use groups::InstanceGroups;
pub use keys::KeyStore;
pub use manifest::Manifest;
pub use secrets::SecretStore;
pub use ssh::SshCredentials;
pub use store::Clientset;
