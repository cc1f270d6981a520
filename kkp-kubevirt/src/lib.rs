#![doc = include_str!("../README.md")]

mod clients;
mod csi;
mod defaulting;
mod infra;
mod layout;
mod pass;
mod policies;
mod provider;
pub mod resources;
mod token;
mod validation;

pub use csi::CSI_SECRET_NAME;
pub use infra::InfraClient;
pub use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
pub use kkp_core::kubeconfig::{Connection, KubeconfigLoader};
pub use kkp_core::seed::KubevirtDatacenter;
pub use kkp_core::{
    self, CloudContext, CloudProvider, Cluster, Datacenter, Error, ErrorKind, Progress, Reconciled, Recovery,
    Report, Result, Seed, async_trait, k8s_openapi, kube, secrecy, serde_json,
};
pub use kkp_credentials;
pub use provider::{FINALIZER, KubevirtProvider};
pub use token::{TokenKubeconfig, TokenLifetime};
