//! The one kubeconfig loader: as lenient as kubectl about form, and strict about trust.
//!
//! ```no_run
//! use kkp_core::kubeconfig::KubeconfigLoader;
//!
//! # async fn run(from_a_tenant: &str) -> kkp_core::Result<()> {
//! let mine = KubeconfigLoader::trusted().load_from_env()?.client().await?;
//! let theirs = KubeconfigLoader::untrusted().load(from_a_tenant)?.client().await?;
//! # Ok(()) }
//! ```

mod connection;
mod entry;
pub(crate) mod idle;
mod loader;
mod no_proxy;
pub(crate) mod proxy;
mod select;
pub(crate) mod tls;
mod trust;

pub use connection::Connection;
pub use loader::KubeconfigLoader;
