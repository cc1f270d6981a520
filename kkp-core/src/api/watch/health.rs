//! Whether a watch works, and when it last heard from its server.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

/// A watch that has been open this long works. One that ends sooner has failed, however it ends.
pub(crate) const SOUND_AFTER: Duration = Duration::from_secs(2);
/// A watch that has been failing this long is dead.
const DEAD_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct WatchHealth {
    /// The resource, with its namespace and selectors.
    pub(crate) name: String,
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
    pub(crate) fn new(name: String) -> Self {
        let state = WatchState {
            last_contact: Instant::now(),
            is_listed: false,
            open_since: None,
            failing_since: None,
        };
        Self { name, state: Mutex::new(state) }
    }

    pub(crate) fn heard(&self) {
        lock(&self.state).last_contact = Instant::now();
    }

    pub(crate) fn listed(&self) {
        lock(&self.state).is_listed = true;
    }

    pub(crate) fn opened(&self) {
        lock(&self.state).open_since = Some(Instant::now());
    }

    /// Records that the open watch has ended, and tells whether it had worked.
    pub(crate) fn closed(&self) -> bool {
        let mut state = lock(&self.state);
        let was_sound = state.open_since.take().is_some_and(|since| since.elapsed() >= SOUND_AFTER);
        if was_sound {
            state.failing_since = None;
        }
        was_sound
    }

    pub(crate) fn failed(&self) {
        lock(&self.state).failing_since.get_or_insert_with(Instant::now);
    }

    /// Nothing is missed of a kind that is not installed.
    pub(crate) fn found_no_kind(&self) {
        lock(&self.state).failing_since = None;
    }

    pub(crate) fn is_alive(&self) -> bool {
        let state = lock(&self.state);
        let has_recovered = state.open_since.is_some_and(|since| since.elapsed() >= SOUND_AFTER);
        state.is_listed
            && (has_recovered || state.failing_since.is_none_or(|since| since.elapsed() < DEAD_AFTER))
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn since_last_contact(&self) -> Duration {
        lock(&self.state).last_contact.elapsed()
    }
}
