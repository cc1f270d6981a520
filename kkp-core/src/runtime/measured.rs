//! What a running controller shows of itself to the metrics.

use crate::api::watch::WatchHealth;

/// How many of a controller's objects are in each state.
#[derive(Default)]
pub(super) struct ObjectCounts {
    pub(super) known: usize,
    /// Due for a pass, but without a worker.
    pub(super) queued: usize,
    pub(super) waiting: usize,
    pub(super) failing: usize,
}

/// A running controller, as the metrics see it.
pub(super) trait Measured: Send + Sync {
    fn name(&self) -> &str;
    fn objects(&self) -> ObjectCounts;
    fn watches(&self) -> &[std::sync::Arc<WatchHealth>];
}
