//! Whether the controllers and the election of a process are ready, for its probe.

use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// The answer to a readiness probe. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Parts>>);

#[derive(Debug, Default)]
struct Parts {
    running: usize,
    ready: usize,
}

impl Readiness {
    /// A handle to give to controllers and to the leader election.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether something runs, each running controller has filled its caches, and the leader election
    /// has read its Lease. So a replica on standby is ready, and does not block a rolling update.
    pub fn is_ready(&self) -> bool {
        let parts = lock(&self.0);
        parts.running > 0 && parts.ready == parts.running
    }

    pub(super) fn part(&self) -> Part {
        lock(&self.0).running += 1;
        Part { whole: self.clone(), is_ready: false }
    }
}

/// One controller or election. It counts as running until it is dropped.
pub(super) struct Part {
    whole: Readiness,
    is_ready: bool,
}

impl Part {
    pub(super) fn set_ready(&mut self) {
        if !std::mem::replace(&mut self.is_ready, true) {
            lock(&self.whole.0).ready += 1;
        }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        let mut parts = lock(&self.whole.0);
        parts.running -= 1;
        parts.ready -= usize::from(self.is_ready);
    }
}
