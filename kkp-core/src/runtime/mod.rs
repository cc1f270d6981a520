//! Controllers: ready-made ones that drive any provider, [`Controller`] for a kind of your own, and leader
//! election for them all.
//!
//! A controller is a future that runs until the shutdown future you give it resolves. It installs no
//! signal handler, log subscriber or HTTP server. Dropping it stops its work at once, which is safe.
//!
//! ```no_run
//! use kkp_core::runtime::{CloudController, LeaderElection};
//!
//! # async fn run(client: kkp_core::kube::Client, provider: impl kkp_core::CloudProvider + 'static) -> kkp_core::Result<()> {
//! # let sigterm = async {};
//! let cloud = CloudController::new(client.clone(), "kubermatic", "seed").with_provider(provider);
//! LeaderElection::new(client, "kubermatic", "my-operator").run(sigterm, |stop| cloud.run(stop)).await
//! # }
//! ```

mod cloud;
mod controller;
mod leader;
mod machine;
#[cfg(feature = "metrics")]
mod measured;
#[cfg(feature = "metrics")]
mod metrics;
mod node;
mod readiness;
mod shutdown;
mod user_clusters;

pub use cloud::CloudController;
pub use controller::builder::Controller;
pub use controller::cache::Cache;
pub use controller::dependency::Dependency;
pub use controller::options::ControllerOptions;
pub use controller::reconciler::{Next, Pass, Reconciler};
pub use leader::LeaderElection;
pub use machine::{DeletionHook, MachineController, OsmUserData, UserDataSource};
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use node::drain::Drain;
pub use node::options::NodeOptions;
#[cfg(feature = "metrics")]
pub use prometheus_client;
pub use readiness::Readiness;
pub use shutdown::Shutdown;
pub use user_clusters::UserClusterController;
