//! What every controller shares: watching, deciding when an object needs a pass, and running it.

pub(crate) mod driver;
pub(super) mod events;
mod follow_up;
pub(crate) mod index;
#[cfg(feature = "metrics")]
pub(super) mod metrics;
pub(super) mod options;
mod pass;
#[allow(missing_docs)]
pub(crate) mod reconciler;
mod tracker;
mod watch;
mod workers;
