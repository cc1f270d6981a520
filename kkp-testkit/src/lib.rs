#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each folder uses only the single files and the folders before it: assets, servers, proxy, anexia, stand_ins, simulation.
mod anexia;
mod assets;
mod crypto;
mod error;
mod proxy;
mod servers;
mod simulation;
mod stand_ins;
mod sync;
mod wait;

pub use anexia::simulator::AnexiaSimulator;
pub use anexia::world::{EngineTiming, SimulatedVm};
pub use error::{Error, Result};
pub use proxy::fault::{Fault, Rule, Trap};
pub use proxy::requests::{Request, Requests, Verb};
pub use proxy::server::Proxy;
pub use servers::access::Access;
pub use servers::control_plane::ControlPlane;
pub use servers::crds::{Crds, conformance_dir};
pub use servers::minio::Minio;
pub use simulation::scenario::Scenario;
pub use simulation::sweep::{Sweep, Swept};
pub use stand_ins::kubelet::Kubelet;
pub use stand_ins::kubevirt::Kubevirt;
pub use wait::eventually;
pub use {k8s_openapi, kube, serde_json, url};

/// For the simulation of `kkp-anexia`. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::anexia::in_process::InProcessEngine;
    pub use crate::anexia::world::Fate;
}
