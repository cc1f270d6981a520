//! Gives a Machine its VM, and writes to the Machine what the provider says of it.

use std::time::{Duration, SystemTime};

use kube::ResourceExt;
use tokio::time::Instant;

use super::pass::{MachinePass, NODE_FINALIZER, VM_FINALIZER};
use super::schedule::{until_next_poll, until_resync};
use crate::error::{ErrorKind, Result, TerminalReason};
use crate::model::carried::to_json;
use crate::model::finalizers;
use crate::provider::instance::{Instance, InstanceStatus};
use crate::provider::progress::Progress;
use crate::runtime::Next;
use crate::syntax::digest::digest;

impl MachinePass<'_> {
    /// Adds the finalizers. Tells whether that took a write, which shows that the Machine is as the pass knows it.
    pub(super) async fn guard(&self) -> Result<bool> {
        let before = self.machine();
        let mut after = before.clone();
        finalizers::add(&mut after, VM_FINALIZER);
        if self.linker.is_some() {
            finalizers::add(&mut after, NODE_FINALIZER);
        }
        let saved = self.context().updater().save(&before, &after).await?;
        Ok(saved.resource_version() != before.resource_version())
    }

    /// Asks the provider, and records its answer.
    pub(super) async fn look_at_vm(&self) -> Result<Option<Instance>> {
        let was_woken = self.notes(|notes| std::mem::take(&mut notes.is_woken));
        let answer = self.provider.get(&self.context(), &self.machine()).await;
        let instance = answer.inspect_err(|_| self.notes(|notes| notes.is_woken |= was_woken))?;
        if let Some(instance) = &instance {
            self.record(instance).await?;
        }
        Ok(instance)
    }

    /// `is_confirmed` tells that the server has just shown the Machine to be as the pass knows it.
    pub(super) async fn ensure_vm(&self, is_confirmed: bool) -> Result<Progress<Instance>> {
        if let Some(instance) = self.look_at_vm().await? {
            return Ok(Progress::Done(instance));
        }
        let machine = self.machine();
        if !is_confirmed
            && self.asking_context().updater().refresh(&machine).await?.resource_version()
                != machine.resource_version()
        {
            return Ok(Progress::waiting("the latest change of the Machine", Duration::ZERO));
        }
        match self.provider.validate(&self.context(), &machine).await {
            Err(error) if error.kind() == ErrorKind::Invalid && error.terminal_reason().is_none() => {
                return Err(error.with_terminal_reason(TerminalReason::InvalidConfiguration));
            }
            outcome => outcome?,
        }
        let user_data =
            crate::__ready!(self.settings.user_data.user_data_or_wait(&self.context(), &machine).await?);
        let instance = self.provider.create(&self.context(), &self.machine(), &user_data).await?;
        self.notes(|notes| notes.built_from = None);
        self.record(&instance).await?;
        Ok(Progress::Done(instance))
    }

    async fn record(&self, instance: &Instance) -> Result<()> {
        if let Some(problem) = &instance.problem {
            self.warn("VMNotStarting", problem);
        }
        let exists = exists(instance);
        self.edit_status(|live| {
            // The approval of the kubelet's certificates needs them.
            if !instance.addresses.is_empty() || self.linker.is_none() {
                live.status.addresses.clone_from(&instance.addresses);
            }
            if exists {
                live.status.error_reason.clear();
                live.status.error_message.clear();
            }
        })
        .await
    }

    /// For a Machine that has a VM.
    pub(super) fn warn_of_changed_spec(&self) {
        let settings = digest(to_json(&self.machine().spec.provider_spec).to_string());
        if self.notes(|notes| *notes.built_from.get_or_insert(settings)) != settings {
            self.warn(
                "SpecChangeIgnored",
                "spec.providerSpec has changed, which does not alter the VM: replace the Machine",
            );
        }
    }

    /// For a VM that has no Node.
    pub(super) fn next_for(&self, instance: &Instance) -> Next {
        if is_reachable(instance) {
            self.notes(|notes| notes.stalled_since = None);
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            return Next::After(
                until_resync(digest(self.machine().uid()), now).max(self.settings.poll_interval),
            );
        }
        if exists(instance) || instance.problem.is_some() {
            return self.waiting_ever_longer("the VM to run and show an address");
        }
        self.notes(|notes| notes.stalled_since = None);
        self.waiting("the provider to finish with the VM")
    }

    pub(super) fn waiting_ever_longer(&self, on: impl Into<String>) -> Next {
        let stalled_for = self.notes(|notes| notes.stalled_since.get_or_insert_with(Instant::now).elapsed());
        Next::waiting(on, until_next_poll(stalled_for, self.settings.poll_interval))
    }
}

fn exists(instance: &Instance) -> bool {
    !matches!(instance.status, InstanceStatus::Creating | InstanceStatus::Deleting)
}

pub(super) fn is_reachable(instance: &Instance) -> bool {
    instance.status == InstanceStatus::Running && !instance.addresses.is_empty()
}
