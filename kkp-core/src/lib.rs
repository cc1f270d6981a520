#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The folders, from the bottom layer up. Each uses only those before it, and the loose files.
mod error;

mod syntax;

mod model;

pub mod kubeconfig;

mod transport;

mod api;

mod provider;

#[cfg(feature = "admission")]
pub mod admission;

#[cfg(feature = "runtime")]
pub mod runtime;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod backoff;
mod deadline;
mod environment;
mod sync;

pub use api::ensure;
pub use api::field_change::FieldChange;
pub use api::report::{Change, Outcome, Report, Warning};
pub use api::updater::{ClusterUpdater, KubeUpdater, MachineUpdater, MemoryUpdater, Updater};
pub use async_trait::async_trait;
pub use environment::Environment;
pub use error::{Error, ErrorKind, Recovery, Result, Violation, ViolationKind};
pub use model::carried::Extra;
pub use model::cluster::{self, Cluster};
pub use model::finalizers;
pub use model::machine::Machine;
pub use model::seed::{self, Datacenter, Seed};
pub use provider::cloud::{CloudContext, CloudProvider, Reconciled};
pub use provider::machine::MachineProvider;
pub use provider::progress::Progress;
pub use provider::wakeups::{WakeHandle, Wakeup, Wakeups};
pub use transport::crypto::ensure_crypto_provider;
pub use {k8s_openapi, kube, secrecy, serde_json};

/// machine-controller's `Machine`, and the contract of the providers that build its VM.
pub mod machine {
    pub use crate::error::TerminalReason;
    pub use crate::model::machine::{
        Machine, MachineAddress, MachineSpec, MachineStatus, NodeRef, ProviderConfig, ProviderSpec,
    };
    pub use crate::provider::instance::{Instance, InstanceStatus};
    pub use crate::provider::machine::{
        CloudConfig, MachineContext, MachineProvider, ShutdownHold, UserData,
    };
    pub use crate::provider::user_cluster::UserCluster;
}
