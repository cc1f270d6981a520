#![doc = include_str!("../README.md")]

mod cloud;
pub mod engine;
mod machine;
pub mod spec;

pub use cloud::AnexiaCloudProvider;
pub use engine::{EngineClient, EngineConfig};
pub use kkp_core::MemoryUpdater;
pub use kkp_core::machine::{Instance, InstanceStatus, MachineContext, UserData};
pub use kkp_core::{
    self, Error, ErrorKind, Machine, MachineProvider, Progress, Recovery, Result, async_trait, k8s_openapi,
    kube, secrecy, serde_json,
};
pub use kkp_credentials::MemorySecrets;
pub use machine::AnexiaMachineProvider;
pub use {futures, kkp_credentials, url};

/// For the crate's own simulation. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::engine::config::config_on;
    pub use crate::engine::system::System;
}
