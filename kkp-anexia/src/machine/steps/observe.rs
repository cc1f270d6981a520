//! Finds out what became of a Machine's VM, and records it.

use kkp_core::Result;
use kkp_core::machine::{Instance, InstanceStatus, TerminalReason};

use super::pass::Pass;
use super::search::Search;
use super::task::TaskOutcome;
use crate::engine::{NicInfo, PowerState, VmId};
use crate::machine::decide::{Stage, stage};

impl Pass<'_> {
    /// Each round that changes the record is followed by another.
    pub(crate) async fn observe(&mut self) -> Result<Option<Instance>> {
        let creating = Some(Instance::new(InstanceStatus::Creating));
        loop {
            match stage(&self.status.record) {
                Stage::Deleting(_) => return Ok(Some(Instance::new(InstanceStatus::Deleting))),
                Stage::Built(vm) => return self.instance(&vm).await,
                Stage::Building(task) => match self.follow_task(&task).await? {
                    TaskOutcome::Running => return Ok(creating),
                    TaskOutcome::Recorded => {}
                    TaskOutcome::Failed(error) => {
                        return Err(error.with_terminal_reason(TerminalReason::CreateError));
                    }
                },
                Stage::Unsettled => match self.search(|_| true).await? {
                    Search::Recorded => {}
                    Search::Until(_) => return Ok(creating),
                    Search::Nothing(_) => return Ok(None),
                },
                Stage::Empty => return Ok(None),
            }
        }
    }

    async fn instance(&mut self, id: &VmId) -> Result<Option<Instance>> {
        let Some(vm) = self.found(self.engine.vm(id).await)? else { return Ok(None) };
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
        Ok(Some(instance))
    }
}
