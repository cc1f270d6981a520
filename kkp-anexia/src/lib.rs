#![doc = include_str!("../README.md")]

mod cloud;
pub mod engine;
mod machine;
pub mod spec;

pub use cloud::AnexiaCloudProvider;
pub use engine::{EngineClient, EngineConfig};
pub use kkp_core::machine::{Instance, InstanceStatus, MachineContext, UserData};
pub use kkp_core::{
    self, Error, ErrorKind, Machine, MachineProvider, Progress, Result, k8s_openapi, kube, secrecy,
};
pub use machine::AnexiaMachineProvider;
pub use {futures, kkp_credentials, url};
