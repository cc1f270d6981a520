//! Follows the task that builds a VM, and records how it ended.

use jiff::Timestamp;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use secrecy::ExposeSecret;

use super::pass::Pass;
use crate::engine::{TaskId, VlanId};
use crate::machine::decide::{TaskVerdict, judge_task};
use crate::machine::status::attempt::{Attempt, Placement};
use crate::machine::status::record::{Phase, Record};
use crate::spec;

pub(super) enum TaskOutcome {
    Running,
    /// The record now has its VM, or an attempt to search for.
    Recorded,
    Failed(Error),
}

impl Pass<'_> {
    pub(super) async fn ask_after_task(&self, id: &TaskId) -> Result<TaskVerdict> {
        let task = self.found(self.engine.task(id).await)?;
        Ok(judge_task(task, self.task_start(), self.system.now()))
    }

    pub(super) fn task_start(&self) -> Option<Timestamp> {
        let created = self.status.machine.creation_timestamp().map(|time| time.0);
        self.status.record.phase_since.or(created)
    }

    pub(super) async fn follow_task(&mut self, id: &TaskId) -> Result<TaskOutcome> {
        let verdict = self.ask_after_task(id).await?;
        self.record_verdict(id, verdict).await
    }

    pub(super) async fn record_verdict(&mut self, id: &TaskId, verdict: TaskVerdict) -> Result<TaskOutcome> {
        match verdict {
            TaskVerdict::Running => Ok(TaskOutcome::Running),
            TaskVerdict::Overdue => Err(Error::new(
                ErrorKind::Unavailable,
                format!(
                    "task {id} has not built its VM within an hour, and may never end, as with a vmxnet3 interface \
                 or a lapsed reservation: have Anexia cancel it"
                ),
            )),
            TaskVerdict::Failed(task) => {
                let error = task.failure(id);
                let attempt = self.present_attempt().await;
                self.status
                    .save_decision(|record| record.fail(&attempt, &task.vm, &error.to_string()))
                    .await?;
                Ok(TaskOutcome::Failed(error))
            }
            TaskVerdict::Built(vm) => {
                let built = |record: &mut Record| {
                    record.vm.clone_from(&vm);
                    record.set_phase(Phase::Provisioned, "");
                };
                self.status.save_decision(built).await?;
                Ok(TaskOutcome::Recorded)
            }
            TaskVerdict::NamesNoVm => {
                self.turn_into_attempt(id).await?;
                Ok(TaskOutcome::Recorded)
            }
        }
    }

    async fn turn_into_attempt(&mut self, task: &TaskId) -> Result<()> {
        let mut attempt = self.present_attempt().await;
        let allocation = &self.status.record.allocation;
        if !allocation.is_empty() && attempt.addresses.is_empty() {
            let allocated = self.found(self.engine.address(allocation).await)?;
            attempt = Attempt::new(attempt.at, allocated.and_then(|address| address.ip));
        }
        attempt.task.clone_from(task);
        let message = format!("Task {task} names no VM. {}", self.search_notice(&attempt));
        let search_instead = |record: &mut Record| {
            record.task = TaskId::default();
            record.attempts.push(attempt.clone());
            record.set_phase(Phase::Provisioning, &message);
        };
        self.status.save_decision(search_instead).await
    }

    /// What the present task was to build. The status has no VLANs, so they come from the spec, if it can tell.
    async fn present_attempt(&self) -> Attempt {
        let (spec, _) = spec::parse(&self.status.machine);
        let mut attempt = Attempt::new(self.system.now(), []);
        for (index, addresses) in self.status.record.bound_by_network().into_iter().enumerate() {
            let mut vlan = VlanId::default();
            if let Some(network) = spec.networks.get(index)
                && let Ok(id) = self.resolver.string(&network.vlan).await
            {
                vlan = id.expose_secret().trim().into();
            }
            attempt.addresses.extend(addresses.into_iter().map(|ip| Placement { ip, vlan: vlan.clone() }));
        }
        attempt
    }
}
