#![doc = include_str!("../README.md")]

mod access;
mod anexia;
mod assets;
mod control_plane;
mod crds;
#[cfg(feature = "download")]
mod download;
mod error;
mod fault;
mod kubectl;
mod minio;
mod process;
mod proxy;
mod requests;
mod serve;
mod tls;
mod wait;

pub use access::Access;
pub use anexia::{AnexiaSimulator, EngineTiming, SimulatedVm};
pub use control_plane::ControlPlane;
pub use crds::{Crds, conformance_dir};
pub use error::{Error, Result};
pub use fault::{Fault, Rule, Trap};
pub use minio::Minio;
pub use proxy::Proxy;
pub use requests::{Request, Requests, Verb};
pub use wait::eventually;
pub use {k8s_openapi, kube, url};

/// Locks a mutex whose data stays usable after a test has panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
