//! The cloud provider. A pass observes, decides and acts; a plan is the first two.

mod act;
mod clean_up;
mod decide;
mod finalizer;
mod observe;
mod plan;
mod provider;
mod snapshot;

pub use finalizer::FINALIZER;
pub use provider::KubevirtProvider;
