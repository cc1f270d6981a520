//! Deletes every VM that a Machine has or may have, one after another.

use std::time::Duration;

use kkp_core::{Progress, Result};

use super::pass::Pass;
use super::search::Search;
use super::task::TaskOutcome;
use crate::engine::{AddressId, AddressStatus, Task, TaskId, TaskState, VmId};
use crate::machine::decide::{Stage, stage};
use crate::machine::status::record::Record;

/// What follows a step of a clean-up.
enum Then {
    /// The record has changed, and tells the next step.
    Continue,
    WaitFor(String),
    Finish,
}

impl Pass<'_> {
    pub(crate) async fn clean_up(&mut self) -> Result<Progress> {
        loop {
            let then = match stage(&self.status.record) {
                Stage::Deleting(task) => self.follow_deletion(&task).await?,
                Stage::Built(vm) => self.deprovision(&vm).await?,
                Stage::Building(task) => match self.follow_task(&task).await? {
                    TaskOutcome::Running => {
                        Then::WaitFor(format!("task {task} to finish, so that its VM can be deleted"))
                    }
                    TaskOutcome::Recorded | TaskOutcome::Failed(_) => Then::Continue,
                },
                Stage::Unsettled => self.settle_attempts().await?,
                Stage::Empty => Then::Finish,
            };
            match then {
                Then::Continue => {}
                Then::WaitFor(what) => return Ok(Progress::waiting(what, Duration::from_secs(10))),
                Then::Finish => return self.release_allocation().await.map(Progress::Done),
            }
        }
    }

    async fn follow_deletion(&mut self, id: &TaskId) -> Result<Then> {
        let task = self.found(self.engine.task(id).await)?;
        match task.as_ref().map(Task::state) {
            Some(TaskState::Running) => return Ok(Then::WaitFor(format!("task {id} to delete the VM"))),
            Some(TaskState::Done) => self.status.save_decision(Record::clear).await?,
            // Failed or forgotten: the VM is deleted again.
            _ => {
                self.status.save_decision(|record| record.deletion = TaskId::default()).await?;
                if let Some(failed) = task {
                    return Err(failed.failure(id).with_terminal_reason(self.reason));
                }
            }
        }
        Ok(Then::Continue)
    }

    async fn deprovision(&mut self, vm: &VmId) -> Result<Then> {
        if let Some(task) = self.found(self.engine.deprovision(vm).await)? {
            self.status.save_decision(|record| record.deletion.clone_from(&task)).await?;
            return Ok(Then::WaitFor(format!("task {task} to delete the VM")));
        }
        // The Engine also says 404 while a deletion is under way, whose reply may be lost and which may fail.
        if self.namesake_ids().await?.contains(vm) {
            return Ok(Then::WaitFor(format!("VM {vm} to disappear")));
        }
        self.status.save_decision(Record::clear).await?;
        Ok(Then::Continue)
    }

    async fn settle_attempts(&mut self) -> Result<Then> {
        let with_vm = self.status.record.attempts.iter().find(|attempt| !attempt.vm.is_empty()).cloned();
        if let Some(attempt) = with_vm {
            let delete_next = |record: &mut Record| {
                record.settle(&attempt);
                record.vm.clone_from(&attempt.vm);
            };
            self.status.save_decision(delete_next).await?;
            return Ok(Then::Continue);
        }
        Ok(match self.search(|_| true).await? {
            Search::Recorded => Then::Continue,
            Search::Until(deadline) => {
                Then::WaitFor(format!("the VM of an unclear provision call to appear, until {deadline:.0}"))
            }
            // The attempts stay on record, so a repeated clean-up looks once more.
            Search::Nothing(without_address) => {
                for vm in without_address {
                    tracing::warn!(%vm, "a VM has this Machine's name but shows no address, so it is left: check whose it is");
                }
                Then::Finish
            }
        })
    }

    /// Only the controller of 2020 left an address to delete. One that is in use is someone else's by now.
    async fn release_allocation(&mut self) -> Result<()> {
        let allocation = self.status.record.allocation.clone();
        if allocation.is_empty() {
            return Ok(());
        }
        let address = self.found(self.engine.address(&allocation).await)?;
        if address.is_some_and(|address| address.status == AddressStatus::Inactive) {
            self.found(self.engine.delete_address(&allocation).await)?;
        }
        self.status.save_decision(|record| record.allocation = AddressId::default()).await
    }
}
