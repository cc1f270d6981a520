//! Spares a provider the read that its controller has just made.

use std::sync::Mutex;

use async_trait::async_trait;
use kube::ResourceExt;

use crate::api::updater::{KubeUpdater, Updater};
use crate::error::Result;
use crate::model::machine::Machine;
use crate::sync::lock;

/// Answers the first read with a Machine that came from the server a moment ago. That is as good as a
/// second request, whose answer could be overtaken just the same: only a conditional write can tell.
pub(super) struct JustRead {
    server: KubeUpdater,
    unused: Mutex<Option<Machine>>,
}

impl JustRead {
    pub(super) fn new(server: KubeUpdater, machine: &Machine) -> Self {
        Self { server, unused: Mutex::new(Some(machine.clone())) }
    }
}

#[async_trait]
impl Updater<Machine> for JustRead {
    async fn read(&self, machine: &Machine) -> Result<Machine> {
        let unused = lock(&self.unused).take();
        match unused.filter(|known| {
            (known.namespace(), known.name_any()) == (machine.namespace(), machine.name_any())
        }) {
            Some(known) => Ok(known),
            None => self.server.read(machine).await,
        }
    }

    async fn save(&self, before: &Machine, after: &Machine) -> Result<Machine> {
        lock(&self.unused).take();
        self.server.save(before, after).await
    }
}
