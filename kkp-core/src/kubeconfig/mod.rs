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
mod loader;
mod select;
mod trust;

pub use connection::Connection;
pub use loader::KubeconfigLoader;
