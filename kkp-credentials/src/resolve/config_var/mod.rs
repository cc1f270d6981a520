//! machine-controller's settings that are a value, or a reference to a Secret or `ConfigMap`.
//!
//! ```
//! use kkp_credentials::config_var::{ConfigVarResolver, ConfigVarString, KeyRef};
//! use kkp_credentials::{MemorySecrets, secrecy::ExposeSecret};
//!
//! # #[tokio::main] async fn main() -> kkp_credentials::Result<()> {
//! let secrets = MemorySecrets::new();
//! secrets.insert("kube-system", "anexia", [("token", "s3cret")]);
//! let token = ConfigVarString::from_secret(KeyRef::new("kube-system", "anexia", "token"));
//! assert_eq!(ConfigVarResolver::new(secrets).string(&token).await?.expose_secret(), "s3cret");
//! # Ok(()) }
//! ```

pub(crate) mod reader;
mod resolver;
mod setting;
mod wire;

pub use resolver::ConfigVarResolver;
pub use setting::{ConfigVar, ConfigVarBool, ConfigVarString, KeyRef};
