//! What a running controller shows of itself, to the readiness probe and to the metrics.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

/// A watch that has been open this long works. One that ends sooner has failed, however it ends.
pub(super) const SOUND_AFTER: Duration = Duration::from_secs(2);
/// A watch that has been failing this long is dead.
const DEAD_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct WatchHealth {
    /// The resource, with its namespace and selectors.
    pub(super) name: String,
    state: Mutex<WatchState>,
}

#[derive(Debug)]
struct WatchState {
    last_contact: Instant,
    is_listed: bool,
    open_since: Option<Instant>,
    failing_since: Option<Instant>,
}

impl WatchHealth {
    pub(super) fn new(name: String) -> Self {
        let state = WatchState {
            last_contact: Instant::now(),
            is_listed: false,
            open_since: None,
            failing_since: None,
        };
        Self { name, state: Mutex::new(state) }
    }

    pub(super) fn heard(&self) {
        lock(&self.state).last_contact = Instant::now();
    }

    pub(super) fn listed(&self) {
        lock(&self.state).is_listed = true;
    }

    pub(super) fn opened(&self) {
        lock(&self.state).open_since = Some(Instant::now());
    }

    /// Records that the open watch has ended, and tells whether it had worked.
    pub(super) fn closed(&self) -> bool {
        let mut state = lock(&self.state);
        let was_sound = state.open_since.take().is_some_and(|since| since.elapsed() >= SOUND_AFTER);
        if was_sound {
            state.failing_since = None;
        }
        was_sound
    }

    pub(super) fn failed(&self) {
        lock(&self.state).failing_since.get_or_insert_with(Instant::now);
    }

    /// Nothing is missed of a kind that is not installed.
    pub(super) fn found_no_kind(&self) {
        lock(&self.state).failing_since = None;
    }

    pub(super) fn is_alive(&self) -> bool {
        let state = lock(&self.state);
        let has_recovered = state.open_since.is_some_and(|since| since.elapsed() >= SOUND_AFTER);
        state.is_listed
            && (has_recovered || state.failing_since.is_none_or(|since| since.elapsed() < DEAD_AFTER))
    }

    #[cfg(feature = "metrics")]
    pub(super) fn since_last_contact(&self) -> Duration {
        lock(&self.state).last_contact.elapsed()
    }
}

/// How many of a controller's objects are in each state.
#[cfg(feature = "metrics")]
#[derive(Default)]
pub(super) struct ObjectCounts {
    pub(super) known: usize,
    /// Due for a pass, but without a worker.
    pub(super) queued: usize,
    pub(super) waiting: usize,
    pub(super) failing: usize,
}

/// A running controller, as the metrics see it.
#[cfg(feature = "metrics")]
pub(super) trait Measured: Send + Sync {
    fn name(&self) -> &str;
    fn objects(&self) -> ObjectCounts;
    fn watches(&self) -> &[std::sync::Arc<WatchHealth>];
}
