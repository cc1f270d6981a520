//! The cloud provider. A pass observes, decides and acts; a plan is the first two.

mod act;
mod clean_up;
mod decide;
mod disputes;
mod finalizer;
mod observe;
mod pass;
mod plan;
mod provider;
mod settings;
mod snapshot;
mod tokens;

pub use finalizer::FINALIZER;
pub use provider::KubevirtProvider;
