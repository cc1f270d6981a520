#![doc = include_str!("../README.md")]

mod cloud;
pub mod cluster;
mod crypto;
mod duration;
pub mod ensure;
mod environment;
mod error;
pub mod finalizers;
mod forward;
pub mod kubeconfig;
pub mod machine;
#[allow(missing_docs)]
mod model;
#[allow(missing_docs)]
mod names;
mod patch;
mod progress;
#[allow(missing_docs)]
mod remote;
mod report;
#[cfg(feature = "runtime")]
pub mod runtime;
pub mod seed;
#[allow(missing_docs)]
mod text;
mod updater;
#[allow(missing_docs)]
mod violation;
#[allow(missing_docs)]
mod yaml;

pub use async_trait::async_trait;
pub use cloud::{CloudContext, CloudProvider, Reconciled};
pub use cluster::Cluster;
pub use crypto::ensure_crypto_provider;
pub use environment::Environment;
pub use error::{Error, ErrorKind, Recovery, Result};
pub use machine::{Machine, MachineProvider};
pub use model::Extra;
pub use progress::Progress;
pub use report::{Change, Outcome, Report};
pub use seed::{Datacenter, Seed};
pub use updater::{ClusterUpdater, KubeUpdater, MachineUpdater, MemoryUpdater, Updater};
pub use violation::{Violation, ViolationKind};
pub use {k8s_openapi, kube, secrecy, serde_json};

/// Shared among the `kkp` crates, which pin one another's exact version. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use pastey::paste;
    pub use serde;

    pub use crate::error::{found, redacted};
    #[cfg(feature = "runtime")]
    pub use crate::runtime::{
        skeleton::{Dependency, Next, Reconciler, Signal, digest, drive},
        watch::Index,
    };
    pub use crate::violation::Violations;
    pub use crate::{__model as model, __ready as ready, __resource as resource};

    macro_rules! share {
        ($($module:ident)*) => {$(pub mod $module { pub use crate::$module::*; })*};
    }
    share!(duration model names patch remote text yaml);

    /// Locks a mutex whose data is consistent between any two statements.
    pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
use __private::lock;
