//! The settings that all controllers share.

use std::time::Duration;

use kube::ResourceExt;

use crate::backoff::Backoff;
use crate::error::{Error, Recovery};
use crate::model::cluster::Cluster;
#[cfg(feature = "metrics")]
use crate::runtime::metrics::Metrics;
use crate::runtime::readiness::Readiness;

/// The settings that all controllers share.
#[derive(Clone, Debug)]
pub struct ControllerOptions {
    worker_name: String,
    pub(super) workers: usize,
    backoff: Backoff,
    pub(crate) shutdown_grace: Duration,
    pub(super) readiness: Readiness,
    #[cfg(feature = "metrics")]
    pub(crate) metrics: Option<Metrics>,
}

impl Default for ControllerOptions {
    fn default() -> Self {
        Self {
            worker_name: String::new(),
            workers: 16,
            backoff: Backoff::new(Duration::from_millis(500), Duration::from_secs(300)),
            shutdown_grace: Duration::from_secs(20),
            readiness: Readiness::new(),
            #[cfg(feature = "metrics")]
            metrics: None,
        }
    }
}

impl ControllerOptions {
    /// The defaults, which each setter names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes only Clusters whose `worker-name` label has this value. By default it takes those without.
    #[must_use]
    pub fn with_worker_name(mut self, name: impl Into<String>) -> Self {
        self.worker_name = name.into();
        self
    }

    /// Sets how many objects a controller reconciles at once (16, and at least 1).
    ///
    /// A pass that takes over a second counts only against its own
    /// [failure domain](crate::runtime::Reconciler::failure_domain), so a back end that hangs starves no other.
    /// While such a pass runs and none finishes, the others give up their worker at once.
    #[must_use]
    pub fn with_workers(mut self, workers: usize) -> Self {
        self.workers = workers.clamp(1, 1 << 20);
        self
    }

    /// Sets the delay after an object's first failure (500 ms), which doubles up to `longest` (5 min).
    #[must_use]
    pub fn with_backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff::new(first, longest);
        self
    }

    /// Sets how long running passes may go on after shutdown before they are dropped (20 s).
    #[must_use]
    pub fn with_shutdown_grace(mut self, grace: Duration) -> Self {
        self.shutdown_grace = grace;
        self
    }

    /// Reports to this handle when the controller's caches are filled.
    #[must_use]
    pub fn with_readiness(mut self, readiness: Readiness) -> Self {
        self.readiness = readiness;
        self
    }

    /// Counts and times passes in these metrics.
    #[cfg(feature = "metrics")]
    #[must_use]
    pub fn with_metrics(mut self, metrics: Metrics) -> Self {
        self.metrics = Some(metrics);
        self
    }

    /// KKP's skip rules: whether the Cluster is this worker's and is not paused.
    pub fn takes(&self, cluster: &Cluster) -> bool {
        !cluster.spec.pause
            && cluster.labels().get("worker-name").map_or("", String::as_str) == self.worker_name
    }

    /// When to try again after this error, given the number of failures before it.
    pub fn retry_delay(&self, error: &Error, earlier_failures: u32) -> Duration {
        let delay = self.backoff.delay(earlier_failures);
        match error.recovery() {
            Recovery::Retry { after: Some(asked) } => delay.max(asked),
            _ => delay,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn the_retry_delay_doubles_and_is_never_shorter_than_the_server_asked() {
        let options = ControllerOptions::new().with_backoff(Duration::from_secs(1), Duration::from_secs(60));
        let busy =
            |seconds| Error::new(ErrorKind::Unavailable, "").with_retry_after(Duration::from_secs(seconds));
        for (error, earlier_failures, millis) in [
            (Error::invalid(""), 0, 800..=1000),
            (Error::invalid(""), 3, 6400..=8000),
            (Error::invalid(""), u32::MAX, 48_000..=60_000),
            (busy(5), 0, 5000..=5000),
            (busy(5), 4, 12_800..=16_000),
            (busy(120), 9, 120_000..=120_000),
        ] {
            let delay = options.retry_delay(&error, earlier_failures);
            assert!(millis.contains(&delay.as_millis()), "{earlier_failures}: {delay:?}");
        }
    }
}
