//! Makes an object exist as desired, writing only if it does not.
//!
//! ```no_run
//! use kkp_core::ensure::{Desired, Ensurer};
//! use kkp_core::k8s_openapi::api::core::v1::ConfigMap;
//!
//! # async fn run(client: kkp_core::kube::Client, settings: ConfigMap) -> kkp_core::Result<()> {
//! let desired = Desired::new(&settings);
//! println!("plan: {}", Ensurer::new(client.clone()).planning().ensure(&desired).await?.change);
//! println!("done: {}", Ensurer::new(client).ensure(&desired).await?.change);
//! # Ok(()) }
//! ```

mod applied;
mod desired;
mod ensurer;
pub(crate) mod step;

pub use desired::Desired;
pub use ensurer::{Ensured, Ensurer};
