//! kOps' rules for clusters and instance groups, with paths as they stand in a v1alpha2 file.
//!
//! Defaults are applied while checking, and never written. The rules for one cloud, network plug-in
//! or add-on are left to kOps.

mod cluster;
mod common;
mod etcd;
mod instance_group;
mod network;
mod node;
mod update_options;

pub(crate) use instance_group::{NameRule, check_group};
pub use update_options::UpdateOptions;
