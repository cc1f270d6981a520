//! kOps' rules for clusters and instance groups, with paths as they stand in a v1alpha2 file.
//!
//! A value that kOps cannot decode, or that every kOps version refuses, is an error. A rule that depends on
//! kOps' version or on another object is a warning. Defaults are applied while checking, and never written.

mod addons;
mod cluster;
mod common;
mod components;
mod etcd;
mod fit;
mod iam;
mod instance_group;
mod load_balancer;
mod network;
mod node;
mod plug_ins;
mod review;
mod types;
mod update_options;
mod version;

pub(crate) use cluster::{review_cluster, review_cluster_update};
pub(crate) use fit::{review_group_in, review_groups_in};
pub(crate) use instance_group::review_group;
pub(crate) use review::{Review, Strictness};
pub use update_options::UpdateOptions;
