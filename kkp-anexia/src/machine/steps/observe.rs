//! Finds out what became of a Machine's VM, and records it.

use kkp_core::Result;
use kkp_core::machine::{Instance, InstanceStatus, TerminalReason};

use super::pass::Pass;
use super::search::Search;
use super::task::TaskOutcome;
use crate::engine::{NicInfo, PowerState, TaskId, VmId, VmInfo};
use crate::machine::decide::{Stage, TaskVerdict, is_overdue, stage};

impl Pass<'_> {
    /// Each round that changes the record is followed by another.
    pub(crate) async fn observe(&mut self) -> Result<Option<Instance>> {
        loop {
            match stage(&self.status.record) {
                Stage::Deleting(_) => return Ok(Some(Instance::new(InstanceStatus::Deleting))),
                Stage::Built(id) => {
                    let Some(vm) = self.found(self.engine.vm(&id).await)? else { return Ok(None) };
                    return Ok(Some(self.instance(&id, &vm).await));
                }
                Stage::Building(task) => {
                    if let Some(instance) = self.follow_build(&task).await? {
                        return Ok(Some(instance));
                    }
                }
                Stage::Unsettled => match self.search(|_| true).await? {
                    Search::Recorded => {}
                    Search::Until(_) => return Ok(Some(Instance::new(InstanceStatus::Creating))),
                    Search::Nothing(_) => return Ok(None),
                },
                Stage::Empty => return Ok(None),
            }
        }
    }

    /// `None` if the record has changed, and must be looked at again.
    ///
    /// A new VM can be unreadable and unlisted for a while, just like a deleted one. So it goes on record only once it
    /// has been read, or its task is overdue.
    async fn follow_build(&mut self, task: &TaskId) -> Result<Option<Instance>> {
        let creating = Some(Instance::new(InstanceStatus::Creating));
        let verdict = self.ask_after_task(task).await?;
        if let TaskVerdict::Built(id) = &verdict {
            let id = id.clone();
            if let Some(vm) = self.found(self.engine.vm(&id).await)? {
                self.record_verdict(task, verdict).await?;
                return Ok(Some(self.instance(&id, &vm).await));
            }
            if !is_overdue(self.task_start(), self.system.now()) {
                return Ok(creating);
            }
        }
        match self.record_verdict(task, verdict).await? {
            TaskOutcome::Running => Ok(creating),
            TaskOutcome::Recorded => Ok(None),
            TaskOutcome::Failed(error) => Err(error.with_terminal_reason(TerminalReason::CreateError)),
        }
    }

    async fn instance(&mut self, id: &VmId, vm: &VmInfo) -> Instance {
        let status =
            if vm.power == PowerState::On { InstanceStatus::Running } else { InstanceStatus::Unknown };
        let addresses =
            vm.nics.iter().flat_map(NicInfo::addresses).chain(self.status.record.bound_by_network().concat());
        let instance = Instance::new(status)
            .with_id(id.as_str())
            .with_provider_id(id.as_str())
            .with_name(&vm.name)
            .with_addresses(addresses);
        // The Machine's own VM is reported whatever becomes of these.
        if let Err(error) = self.find_and_delete_leftovers().await {
            tracing::warn!("cannot delete what a failed task left: {error:#}");
        }
        instance
    }
}
