//! What the controller remembers of a Machine between passes. Losing it costs a request or a warning, no more.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::time::Instant;

use crate::provider::wakeups::Wakeup;
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Notes {
    /// The latest `resourceVersion` that a pass has seen.
    pub(super) version: Option<u64>,
    /// A digest of the provider's settings when the VM was first seen.
    pub(super) built_from: Option<u64>,
    /// Since when the VM exists without becoming of use.
    pub(super) stalled_since: Option<Instant>,
    /// Whether the provider has news of the VM.
    pub(super) is_woken: bool,
    /// A digest of the Node's addresses when the provider was last asked because of them.
    pub(super) checked_addresses: Option<u64>,
}

#[derive(Default)]
pub(super) struct Memory(Mutex<HashMap<Wakeup, Notes>>);

impl Memory {
    pub(super) fn with<T>(&self, machine: Wakeup, act: impl FnOnce(&mut Notes) -> T) -> T {
        act(lock(&self.0).entry(machine).or_default())
    }

    pub(super) fn wake(&self, machine: &Wakeup) {
        if let Some(notes) = lock(&self.0).get_mut(machine) {
            notes.is_woken = true;
        }
    }

    pub(super) fn forget(&self, machine: &Wakeup) {
        lock(&self.0).remove(machine);
    }
}
