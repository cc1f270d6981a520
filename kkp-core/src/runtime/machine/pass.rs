//! What the steps of one pass over a Machine share.

use std::sync::{Arc, Mutex};

use super::just_read::JustRead;
use super::memory::{Memory, Notes};
use super::settings::Settings;
use crate::api::report::Warning;
use crate::api::updater::KubeUpdater;
use crate::error::{Result, found};
use crate::model::machine::Machine;
use crate::provider::machine::{MachineContext, MachineProvider};
use crate::provider::wakeups::Wakeup;
use crate::runtime::node::linker::Linker;
use crate::runtime::{Cache, Next, Pass};
use crate::sync::lock;

pub(super) const VM_FINALIZER: &str = "machine-delete-finalizer";
pub(super) const NODE_FINALIZER: &str = "machine-node-delete-finalizer";

pub(super) struct MachinePass<'a> {
    pub(super) settings: &'a Settings,
    pub(super) provider: &'a dyn MachineProvider,
    /// `None` unless Nodes are managed.
    pub(super) linker: Option<&'a Linker>,
    /// All of the controller's Machines. It is empty unless Nodes are managed or metrics kept.
    pub(super) fleet: &'a Cache<Arc<Machine>>,
    pub(super) base_context: &'a MachineContext,
    pub(super) memory: &'a Memory,
    pub(super) pass: &'a Pass,
    pub(super) latest: Arc<Mutex<Machine>>,
}

impl MachinePass<'_> {
    /// The latest version that the pass knows.
    pub(super) fn machine(&self) -> Machine {
        lock(&self.latest).clone()
    }

    fn updater(&self) -> JustRead {
        JustRead::new(KubeUpdater::new(self.settings.client.clone()), self.latest.clone())
    }

    /// For one call, whose first read of the Machine costs no request.
    pub(super) fn context(&self) -> MachineContext {
        self.base_context.clone().with_updater(Arc::new(self.updater()))
    }

    /// For a call that has to read the Machine for itself.
    pub(super) fn asking_context(&self) -> MachineContext {
        self.base_context.clone().with_updater(Arc::new(self.updater().asking()))
    }

    /// Saves a change, if it is one.
    pub(super) async fn edit(&self, change: impl FnMut(&mut Machine) + Send) -> Result<()> {
        found(self.context().updater().update(&self.machine(), change).await).map(drop)
    }

    /// A status of another type than an object would be destroyed, and is left alone.
    pub(super) async fn edit_status(&self, mut change: impl FnMut(&mut Machine) + Send) -> Result<()> {
        self.edit(|live| {
            if live.has_writable_status() {
                change(live);
            }
        })
        .await
    }

    pub(super) fn notes<T>(&self, act: impl FnOnce(&mut Notes) -> T) -> T {
        let key = Wakeup::of(&*lock(&self.latest));
        self.memory.with(key, act)
    }

    pub(super) fn warn(&self, reason: &'static str, message: impl Into<String>) {
        self.pass.warn(Warning::new(reason, message));
    }

    pub(super) fn waiting(&self, on: impl Into<String>) -> Next {
        Next::waiting(on, self.settings.poll_interval)
    }
}
