#![doc = include_str!("../README.md")]

// The folders, from the bottom layer up. Each uses only those before it.
mod spec;

mod desired;

mod infra;

mod csi;

mod cloud;

pub mod machine;

pub use cloud::{FINALIZER, KubevirtProvider};
pub use csi::kubeconfig::{TokenKubeconfig, TokenLifetime};
pub use csi::secret::CSI_SECRET_NAME;
pub use desired::resources;
pub use infra::client::InfraClient;
pub use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
pub use kkp_core::kubeconfig::{Connection, KubeconfigLoader};
pub use kkp_core::seed::KubevirtDatacenter;
pub use kkp_core::{
    self, CloudContext, CloudProvider, Cluster, Datacenter, Error, ErrorKind, Progress, Reconciled, Recovery,
    Report, Result, Seed, Wakeups, async_trait, k8s_openapi, kube, secrecy, serde_json,
};
pub use kkp_credentials;
pub use machine::provider::KubevirtMachineProvider;
