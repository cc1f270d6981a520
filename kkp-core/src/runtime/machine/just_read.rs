//! Spares a pass the reads of a Machine whose latest version it has.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use crate::api::updater::{KubeUpdater, Updater};
use crate::error::Result;
use crate::model::machine::Machine;
use crate::provider::wakeups::Wakeup;
use crate::sync::lock;

/// Answers its first read with the latest version that the pass knows. That is as good as a request, whose answer
/// could be overtaken just the same: only a conditional write can tell.
pub(super) struct JustRead {
    server: KubeUpdater,
    latest: Arc<Mutex<Machine>>,
    is_used: AtomicBool,
}

impl JustRead {
    pub(super) fn new(server: KubeUpdater, latest: Arc<Mutex<Machine>>) -> Self {
        Self { server, latest, is_used: AtomicBool::new(false) }
    }

    /// Asks the server even for its first read.
    pub(super) fn asking(self) -> Self {
        Self { is_used: AtomicBool::new(true), ..self }
    }

    fn note(&self, machine: &Machine) {
        let mut latest = lock(&self.latest);
        if latest.metadata.uid == machine.metadata.uid {
            latest.clone_from(machine);
        }
    }
}

#[async_trait]
impl Updater<Machine> for JustRead {
    async fn read(&self, machine: &Machine) -> Result<Machine> {
        if !self.is_used.swap(true, Ordering::Relaxed) {
            let latest = lock(&self.latest);
            if Wakeup::of(&*latest) == Wakeup::of(machine) {
                return Ok(latest.clone());
            }
        }
        self.server.read(machine).await.inspect(|live| self.note(live))
    }

    async fn save(&self, before: &Machine, after: &Machine) -> Result<Machine> {
        self.is_used.store(true, Ordering::Relaxed);
        self.server.save(before, after).await.inspect(|saved| self.note(saved))
    }
}
