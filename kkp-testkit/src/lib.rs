//! Throw-away real servers for tests: a Kubernetes control plane, MinIO, and a proxy that counts,
//! delays and fails requests.
//!
//! ```sh
//! cargo add --dev kkp-testkit --features download,standalone
//! ```
//!
//! ```
//! use kkp_testkit::{ControlPlane, Fault, Rule, Verb};
//! use kkp_testkit::k8s_openapi::api::core::v1::Namespace;
//! use kkp_testkit::kube::Api;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let plane = ControlPlane::start().await?;
//! let (proxy, access) = plane.proxy().await?;
//! let namespaces = Api::<Namespace>::all(access.client()?);
//!
//! proxy.inject(Rule::new(Fault::status(500)));
//! assert!(namespaces.get("default").await.is_err());
//! assert!(namespaces.get("default").await.is_ok());
//! assert_eq!(proxy.requests().count(Verb::Get), 2);
//! # Ok(()) }
//! ```
//!
//! The servers listen on free loopback ports and end with the process that started them, even after
//! SIGKILL. No kubelet, KubeVirt or CDI controller runs: objects are stored and checked, and no VM boots.
//!
//! # Binaries
//!
//! They are taken from the folder in `KKP_TESTKIT_ASSETS` or `KUBEBUILDER_ASSETS`, else from the cache
//! (`$XDG_CACHE_HOME/kkp-testkit`, by default under `~/.cache`). With the feature `download`, missing
//! ones are fetched from conda-forge once and checked against pinned hashes (Linux on x86-64 only).
//!
//! # Features
//!
//! - `download`: see above. It adds some 200 crates to the build.
//! - `standalone`: picks a Kubernetes version and a TLS crypto provider, if your program picks neither.

mod access;
mod anexia;
mod assets;
mod control_plane;
mod crds;
#[cfg(feature = "download")]
mod download;
mod error;
mod fault;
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
