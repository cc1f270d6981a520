//! Whether the controllers and the election of a process are ready, for its probe.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::api::watch::WatchHealth;
use crate::sync::lock;

/// The answer to a readiness probe. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Vec<Weak<Part>>>>);

impl Readiness {
    /// A handle to give to controllers and to the leader election.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether something runs, each running controller has filled its caches, and the leader election
    /// has read its Lease. So a replica on standby is ready, and does not block a rolling update.
    ///
    /// A controller stops being ready while one of its watches has been failing for 10 seconds.
    pub fn is_ready(&self) -> bool {
        let running: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        !running.is_empty() && running.iter().all(|part| part.is_ready())
    }

    pub(super) fn part(&self, watches: Vec<Arc<WatchHealth>>) -> Arc<Part> {
        let part = Arc::new(Part { has_started: AtomicBool::new(false), watches });
        let mut parts = lock(&self.0);
        parts.retain(|part| part.strong_count() > 0);
        parts.push(Arc::downgrade(&part));
        part
    }
}

/// One controller or election. It counts as running until it is dropped.
#[derive(Debug)]
pub(super) struct Part {
    has_started: AtomicBool,
    watches: Vec<Arc<WatchHealth>>,
}

impl Part {
    pub(super) fn set_started(&self) {
        self.has_started.store(true, Ordering::Relaxed);
    }

    fn is_ready(&self) -> bool {
        self.has_started.load(Ordering::Relaxed) && self.watches.iter().all(|watch| watch.is_alive())
    }
}
