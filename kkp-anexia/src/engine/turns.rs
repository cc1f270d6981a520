//! What the calls to one Engine must wait for: their VLAN's turn to reserve, and their token's pause.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::digest::digest;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::ids::VlanId;

#[derive(Default)]
pub(super) struct Turns {
    reserving: Mutex<HashMap<VlanId, Weak<tokio::sync::Mutex<()>>>>,
    /// By the digest of the token.
    paused_until: Mutex<HashMap<u64, Instant>>,
}

impl Turns {
    /// The Engine gives the same address to two reservations that overlap in one VLAN.
    pub(super) async fn to_reserve_in(&self, vlan: &VlanId) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = lock(&self.reserving);
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(vlan).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(vlan.clone(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }

    pub(super) fn pause(&self, token: &SecretString, delay: Duration) {
        let now = Instant::now();
        let mut pauses = lock(&self.paused_until);
        pauses.retain(|_, until| *until > now);
        let until = pauses.entry(digest(token.expose_secret())).or_insert(now);
        *until = (now + delay).max(*until);
    }

    pub(super) fn pause_left(&self, token: &SecretString) -> Duration {
        let until = lock(&self.paused_until).get(&digest(token.expose_secret())).copied();
        until.map(|until| until.saturating_duration_since(Instant::now())).unwrap_or_default()
    }
}
