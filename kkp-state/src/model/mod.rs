//! kOps' `v1alpha2` objects. Commonly used fields are typed, and all others are carried in `extra`.
//!
//! On every back end, `metadata.resourceVersion` of an object that was read is what makes its update
//! conditional. It is never written to a file.

mod certificate;
mod cluster;
mod defaults;
mod document;
mod edit;
pub(crate) mod fields;
mod instance_group;
mod keypair;
mod keyset;
mod keyset_rules;
mod private_key;
mod ssh_credential;

pub use cluster::{
    Cluster, ClusterSpec, DnsSpec, EtcdBackups, EtcdCluster, EtcdMember, FileAsset, Subnet, Topology,
};
pub use document::to_yaml;
pub(crate) use document::{Document, to_yaml_documents};
pub use edit::Edit;
pub use instance_group::{CLUSTER_LABEL, InstanceGroup, InstanceGroupSpec};
pub use keypair::Keypair;
pub use keyset::{Keyset, KeysetItem, KeysetSpec};
pub use ssh_credential::{SshCredential, SshCredentialSpec};
#[cfg(feature = "pki")]
pub(crate) use {certificate::pem, keyset::fresh_id};
