//! Finds out what became of a Machine's VM, and records it.

use std::future::ready;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use kkp_core::__private::found;
use kkp_core::__private::remote::concurrently;
use kkp_core::machine::{Instance, InstanceStatus, TerminalReason};
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;

use super::ledger::Ledger;
use super::record::{Attempt, Phase, Record, is_older};
use crate::EngineClient;
use crate::engine::{NicInfo, PowerState, TaskState, VmId};

/// The longest that any of Anexia's own clients waits.
const LONGEST_TASK: Duration = Duration::from_secs(3600);

/// One call of the provider.
pub(super) struct Pass<'a> {
    pub(super) ledger: Ledger<'a>,
    pub(super) engine: EngineClient,
    pub(super) grace: Duration,
    /// The reason for a request that the Engine refuses.
    pub(super) reason: TerminalReason,
}

pub(super) enum TaskOutcome {
    Running,
    Settled,
    Failed(Error),
}

pub(super) enum Search {
    /// The record has changed.
    Found,
    /// Nothing yet, but it is too early to give up.
    Until(Timestamp),
    /// With the namesakes that show no address, and so cannot be told from ours.
    Nothing(Vec<VmId>),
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
        let addresses = vm.nics.iter().flat_map(NicInfo::addresses).chain(record.bound());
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
                let error = task.failure(&id);
                self.ledger.commit(|record| record.fail(&task.vm, &error.to_string())).await?;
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
                let mut addresses: Vec<_> = self.ledger.record.bound().collect();
                if !self.ledger.record.allocation.is_empty() && addresses.is_empty() {
                    addresses.extend(
                        self.found(self.engine.address(&self.ledger.record.allocation).await)?
                            .and_then(|address| address.ip),
                    );
                }
                let attempt = Attempt { task: id.clone(), ..Attempt::new(Timestamp::now(), addresses) };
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

    fn task_is_overdue(&self) -> bool {
        let created = self.ledger.machine.creation_timestamp().map(|time| time.0);
        self.ledger.record.phase_since().or(created).is_some_and(|since| is_older(since, LONGEST_TASK))
    }

    fn deadline(&self, attempt: &Attempt) -> Timestamp {
        attempt.at.checked_add(self.grace).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn searching(&self, attempt: &Attempt) -> String {
        format!(
            "Searching for the VM to adopt it until {:.0}, before provisioning again.",
            self.deadline(attempt)
        )
    }

    /// The VMs named exactly `<digits>-<the Machine's name>`.
    pub(super) async fn namesakes(&self) -> Result<Vec<VmId>> {
        let name = self.ledger.machine.name_any();
        let is_namesake = |full: &str| {
            full.split_once('-').is_some_and(|(customer, rest)| {
                rest == name && !customer.is_empty() && customer.bytes().all(|byte| byte.is_ascii_digit())
            })
        };
        let matches = self
            .engine
            .search_vms(&format!("%-{name}"))
            .try_filter(|vm| ready(is_namesake(&vm.name) && !vm.id.is_empty()));
        let mut namesakes: Vec<_> =
            matches.map_ok(|vm| vm.id).try_collect().await.map_err(|error| judged(error, self.reason))?;
        namesakes.sort();
        namesakes.dedup();
        Ok(namesakes)
    }

    /// Takes up again a task that the Engine knows after all.
    async fn recall_task(&mut self, open: &[Attempt]) -> Result<bool> {
        for attempt in open.iter().filter(|attempt| !attempt.task.is_empty()) {
            if self
                .found(self.engine.task(&attempt.task).await)?
                .is_some_and(|task| task.state() != TaskState::Done || !task.vm.is_empty())
            {
                let resume = |record: &mut Record| {
                    record.settle(attempt);
                    record.task.clone_from(&attempt.task);
                };
                return self.ledger.commit(resume).await.map(|()| true);
            }
        }
        Ok(false)
    }

    /// Adopts the namesake that shows an address of an unsettled attempt.
    pub(super) async fn search(&mut self) -> Result<Search> {
        self.search_for(|_| true).await
    }

    pub(super) async fn search_for(&mut self, is_sought: fn(&Attempt) -> bool) -> Result<Search> {
        self.ledger.commit(Record::bring_up_to_date).await?;
        let (started, attempts) = (Timestamp::now(), self.ledger.record.attempts.clone());
        let (mut open, known): (Vec<_>, Vec<_>) =
            attempts.into_iter().partition(|attempt| attempt.vm.is_empty());
        open.retain(is_sought);
        if open.is_empty() {
            return Ok(Search::Nothing(Vec::new()));
        }
        if self.recall_task(&open).await? {
            return Ok(Search::Found);
        }
        let mut ids = self.namesakes().await?;
        ids.retain(|id| *id != self.ledger.record.vm && known.iter().all(|attempt| attempt.vm != *id));
        let mut namesakes = Vec::new();
        for (reply, id) in
            concurrently(8, ids.iter().map(|id| self.engine.vm(id)).collect()).await.into_iter().zip(&ids)
        {
            namesakes.extend(self.found(reply)?.map(|vm| (id, vm)));
        }
        for attempt in open.iter().rev() {
            let is_blind = attempt.addresses.is_empty();
            let matches: Vec<_> = namesakes
                .iter()
                .filter(|(_, vm)| is_blind || attempt.built(vm))
                .map(|(id, _)| id.as_str())
                .collect();
            match matches[..] {
                [] => {}
                [vm] if !is_blind => {
                    return self
                        .ledger
                        .commit(|record| record.adopt(attempt, &vm.into()))
                        .await
                        .map(|()| Search::Found);
                }
                _ => return Err(ambiguous(&matches).with_terminal_reason(self.reason)),
            }
        }
        let silent =
            namesakes.iter().filter(|(_, vm)| vm.nics.iter().flat_map(NicInfo::addresses).next().is_none());
        let nothing = Search::Nothing(silent.map(|(id, _)| (*id).clone()).collect());
        // Only a search that began after the grace period can end it.
        let deadline =
            open.iter().filter(|attempt| !attempt.failed).map(|attempt| self.deadline(attempt)).max();
        Ok(deadline.filter(|deadline| started < *deadline).map_or(nothing, Search::Until))
    }
}

fn ambiguous(candidates: &[&str]) -> Error {
    let message = format!(
        "it is ambiguous which VM, if any, is this Machine's: {}. In status.providerStatus, remove networkStatus \
and the condition UnsettledAttempts, and put the VM in instanceID if you know it to be this Machine's",
        candidates.join(", ")
    );
    Error::new(ErrorKind::Failed, message)
}
