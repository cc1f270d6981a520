//! Which Machines the machine controller takes, and how a pass over one begins and ends.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use kube::ResourceExt;

use super::memory::Memory;
use super::pass::MachinePass;
use super::settings::Settings;
use crate::api::report::Warning;
use crate::error::{Error, Result, found};
use crate::model::machine::Machine;
use crate::provider::machine::MachineContext;
use crate::provider::wakeups::Wakeup;
use crate::runtime::node::linker::{Linker, node_of};
use crate::runtime::{Cache, Dependency, Next, Pass, Reconciler};
use crate::syntax::size::clipped_note;

const INITIALIZERS: &str = "machine-controller.kubermatic.io/initializers";

pub(super) struct MachineReconciler {
    pub(super) settings: Settings,
    pub(super) context: MachineContext,
    pub(super) linker: Option<Linker>,
    pub(super) fleet: Cache<Arc<Machine>>,
    pub(super) memory: Arc<Memory>,
}

fn version(machine: &Machine) -> Option<u64> {
    machine.metadata.resource_version.as_ref()?.parse().ok()
}

impl MachineReconciler {
    /// The server is asked only if the cache lags behind the last pass. Every write is conditional.
    async fn latest(&self, cached: &Machine) -> Result<Option<Machine>> {
        let known = self.memory.with(Wakeup::of(cached), |notes| notes.version);
        if version(cached).is_some() && version(cached) >= known {
            return Ok(Some(cached.clone()));
        }
        Ok(found(self.context.updater().refresh(cached).await)?.filter(|live| self.takes(live)))
    }
}

impl MachinePass<'_> {
    async fn run(&self) -> Result<Next> {
        if self.machine().metadata.deletion_timestamp.is_some() {
            return Ok(self.delete().await?.map(|()| Next::Idle).into());
        }
        let is_confirmed = self.guard().await?;
        if let Some(linker) = self.linker {
            return Box::pin(self.live_with_node(linker, is_confirmed)).await;
        }
        let next = self.ensure_vm(is_confirmed).await?.map(|instance| {
            self.warn_of_changed_spec();
            self.next_for(&instance)
        });
        Ok(next.into())
    }

    async fn record_terminal_error(&self, error: &Error) {
        let Some(reason) = error.terminal_reason() else { return };
        let message = format!("{error:#}");
        let record = |live: &mut Machine| {
            live.status.error_reason = reason.to_string();
            live.status.error_message = clipped_note(&message).into();
        };
        if let Err(unsaved) = self.edit_status(record).await {
            tracing::warn!("{unsaved:#}");
        }
    }
}

#[async_trait]
impl Reconciler for MachineReconciler {
    type Object = Machine;

    /// Without a name, a Machine of another provider is not known to be meant for this controller.
    fn takes(&self, machine: &Machine) -> bool {
        let settings = &self.settings;
        settings.is_named_by(machine)
            && machine.annotations().get(INITIALIZERS).is_none_or(String::is_empty)
            && (!settings.name.is_empty() || settings.providers.contains_key(machine.cloud_provider()))
    }

    fn needs_pass(&self, old: &Machine, new: &Machine) -> bool {
        let has_lost_link = old.status.node_ref.is_some() && new.status.node_ref.is_none();
        old.spec != new.spec
            || old.annotations() != new.annotations()
            || old.metadata.deletion_timestamp != new.metadata.deletion_timestamp
            || (has_lost_link && self.linker.is_some())
    }

    fn dependencies(&self, machine: &Machine) -> Vec<Dependency> {
        Vec::from_iter(self.linker.as_ref().and(machine.metadata.uid.as_deref()).map(node_of))
    }

    async fn failure_domain(&self, machine: &Machine) -> String {
        let Some(provider) = self.settings.providers.get(machine.cloud_provider()) else {
            return String::new();
        };
        format!("{} {}", provider.name(), provider.failure_domain(&self.context, machine).await)
            .trim_end()
            .into()
    }

    async fn reconcile(&self, cached: &Machine, pass: &Pass) -> Result<Next> {
        let Some(machine) = self.latest(cached).await? else { return Ok(Next::Idle) };
        let Some(provider) = self.settings.providers.get(machine.cloud_provider()) else {
            let known: Vec<_> = self.settings.providers.keys().map(String::as_str).collect();
            let asked = machine.cloud_provider();
            let message = format!("this controller has no provider {asked:?}, only: {}", known.join(", "));
            pass.warn(Warning::new("UnknownProvider", message));
            return Ok(Next::Idle);
        };
        let pass = MachinePass {
            settings: &self.settings,
            provider: &**provider,
            linker: self.linker.as_ref(),
            fleet: &self.fleet,
            base_context: &self.context,
            memory: &self.memory,
            pass,
            latest: Arc::new(Mutex::new(machine)),
        };
        let result = Box::pin(pass.run()).await;
        if let Err(error) = &result {
            pass.record_terminal_error(error).await;
        }
        // A write that failed may have landed, so the next pass asks the server.
        let known = if result.is_ok() { version(&pass.machine()) } else { Some(u64::MAX) };
        pass.notes(|notes| notes.version = known);
        result
    }

    fn forget(&self, namespace: Option<&str>, name: &str) {
        let machine = Wakeup::new(namespace, name);
        self.memory.forget(&machine);
        if let Some(linker) = &self.linker {
            linker.stop_awaiting(&machine);
        }
        for provider in self.settings.providers.values() {
            provider.forget(namespace.unwrap_or_default(), name);
        }
    }
}
