//! Finds out what became of a Machine's VM, and records it.

use std::time::Duration;

use jiff::Timestamp;
use kkp_core::__private::error::found;
use kkp_core::machine::{Instance, InstanceStatus, TerminalReason};
use kkp_core::{Error, ErrorKind, Result};
use kkp_credentials::config_var::ConfigVarResolver;
use kube::ResourceExt;
use secrecy::ExposeSecret;

use super::ledger::Ledger;
use super::record::{Attempt, Phase, Placement, is_older};
use super::search::Search;
use crate::engine::{NicInfo, PowerState, TaskState, VlanId};
use crate::{EngineClient, spec};

/// The longest that any of Anexia's own clients waits.
const LONGEST_TASK: Duration = Duration::from_secs(3600);

/// One call of the provider.
pub(super) struct Pass<'a> {
    pub(super) ledger: Ledger<'a>,
    pub(super) engine: EngineClient,
    pub(super) resolver: &'a ConfigVarResolver,
    pub(super) grace: Duration,
    /// The reason for a request that the Engine refuses.
    pub(super) reason: TerminalReason,
}

pub(super) enum TaskOutcome {
    Running,
    Settled,
    Failed(Error),
}

/// Marks an Engine error as terminal, unless a retry may cure it.
pub(super) fn judged(error: Error, reason: TerminalReason) -> Error {
    match error.kind() {
        ErrorKind::Unavailable | ErrorKind::Conflict => error,
        ErrorKind::Denied => error.with_terminal_reason(TerminalReason::InvalidConfiguration),
        _ => error.with_terminal_reason(reason),
    }
}

impl Pass<'_> {
    /// An Engine reply, with 404 as `None`.
    pub(super) fn found<T>(&self, reply: Result<T>) -> Result<Option<T>> {
        found(reply).map_err(|error| judged(error, self.reason))
    }

    pub(super) async fn observe(&mut self) -> Result<Option<Instance>> {
        let creating = Ok(Some(Instance::new(InstanceStatus::Creating)));
        loop {
            let record = &self.ledger.record;
            if !record.deletion.is_empty() {
                return Ok(Some(Instance::new(InstanceStatus::Deleting)));
            } else if !record.vm.is_empty() {
                let instance = self.instance().await?;
                // The Machine's own VM is reported whatever becomes of these.
                if instance.is_some()
                    && let Err(error) = self.sweep_remains().await
                {
                    tracing::warn!("cannot delete what a failed task left: {error:#}");
                }
                return Ok(instance);
            } else if record.task.is_empty() {
                match self.search().await? {
                    Search::Found => {}
                    Search::Until(_) => return creating,
                    Search::Nothing(_) => return Ok(None),
                }
            } else {
                match self.follow_task().await? {
                    TaskOutcome::Running => return creating,
                    TaskOutcome::Settled => {}
                    TaskOutcome::Failed(error) => {
                        return Err(error.with_terminal_reason(TerminalReason::CreateError));
                    }
                }
            }
        }
    }

    async fn instance(&self) -> Result<Option<Instance>> {
        let record = &self.ledger.record;
        let Some(vm) = self.found(self.engine.vm(&record.vm).await)? else { return Ok(None) };
        let status =
            if vm.power == PowerState::On { InstanceStatus::Running } else { InstanceStatus::Unknown };
        let addresses = vm.nics.iter().flat_map(NicInfo::addresses).chain(record.bound_by_network().concat());
        let id = record.vm.as_str();
        Ok(Some(
            Instance::new(status)
                .with_id(id)
                .with_provider_id(id)
                .with_name(&vm.name)
                .with_addresses(addresses),
        ))
    }

    pub(super) async fn follow_task(&mut self) -> Result<TaskOutcome> {
        let id = self.ledger.record.task.clone();
        match self.found(self.engine.task(&id).await)?.map(|task| (task.state(), task)) {
            Some((TaskState::Running, _)) if self.task_is_overdue() => {
                let message = format!(
                    "task {id} has not built its VM within an hour, and may never end, as with a vmxnet3 interface or a lapsed reservation: have Anexia cancel it"
                );
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            Some((TaskState::Running, _)) => return Ok(TaskOutcome::Running),
            Some((TaskState::Failed | TaskState::Cancelled, task)) => {
                let (error, attempt) = (task.failure(&id), self.present_attempt().await);
                self.ledger.commit(|record| record.fail(&attempt, &task.vm, &error.to_string())).await?;
                return Ok(TaskOutcome::Failed(error));
            }
            Some((TaskState::Done, task)) if !task.vm.is_empty() => {
                self.ledger
                    .commit(|record| {
                        record.vm.clone_from(&task.vm);
                        record.set_phase(Phase::Provisioned, "");
                    })
                    .await?;
            }
            // The Engine has forgotten the task or does not name the VM, so the VM must be searched for.
            _ => {
                let mut attempt = self.present_attempt().await;
                if !self.ledger.record.allocation.is_empty() && attempt.addresses.is_empty() {
                    let allocated = self.found(self.engine.address(&self.ledger.record.allocation).await)?;
                    attempt = Attempt::new(attempt.at, allocated.and_then(|address| address.ip));
                }
                attempt.task.clone_from(&id);
                let message = format!("Task {id} names no VM. {}", self.searching(&attempt));
                self.ledger
                    .commit(|record| {
                        record.task = crate::engine::TaskId::default();
                        record.attempts.push(attempt.clone());
                        record.set_phase(Phase::Provisioning, &message);
                    })
                    .await?;
            }
        }
        Ok(TaskOutcome::Settled)
    }

    /// What the present task was to build. The status has no VLANs, so they come from the spec, if it can tell.
    async fn present_attempt(&self) -> Attempt {
        let (networks, mut attempt) =
            (spec::parse(&self.ledger.machine).0.networks, Attempt::new(Timestamp::now(), []));
        for (index, addresses) in self.ledger.record.bound_by_network().into_iter().enumerate() {
            let mut vlan = VlanId::default();
            if let Some(network) = networks.get(index)
                && let Ok(id) = self.resolver.string(&network.vlan).await
            {
                vlan = id.expose_secret().trim().into();
            }
            attempt.addresses.extend(addresses.into_iter().map(|ip| Placement { ip, vlan: vlan.clone() }));
        }
        attempt
    }

    fn task_is_overdue(&self) -> bool {
        let created = self.ledger.machine.creation_timestamp().map(|time| time.0);
        self.ledger.record.phase_since().or(created).is_some_and(|since| is_older(since, LONGEST_TASK))
    }
}
