//! Deletes every VM that a Machine has or may have, one after another.

use std::time::Duration;

use kkp_core::{Progress, Result};

use super::observe::{Pass, TaskOutcome};
use super::record::Record;
use super::search::Search;
use crate::engine::{AddressId, AddressStatus, TaskId, TaskState};

fn waiting(on: String) -> Option<Progress> {
    Progress::waiting(on, Duration::from_secs(10)).into()
}

impl Pass<'_> {
    pub(super) async fn clean_up(&mut self) -> Result<Progress> {
        loop {
            let record = &self.ledger.record;
            let step = if !record.deletion.is_empty() {
                self.follow_deletion().await?
            } else if !record.vm.is_empty() {
                self.deprovision().await?
            } else if !record.task.is_empty() {
                let on = format!("task {} to finish, so that its VM can be deleted", record.task);
                matches!(self.follow_task().await?, TaskOutcome::Running).then(|| waiting(on)).flatten()
            } else if !record.attempts.is_empty() {
                self.settle_attempts().await?
            } else {
                self.release_allocation().await?;
                Some(Progress::Done(()))
            };
            if let Some(progress) = step {
                return Ok(progress);
            }
        }
    }

    async fn follow_deletion(&mut self) -> Result<Option<Progress>> {
        let id = self.ledger.record.deletion.clone();
        let task = self.found(self.engine.task(&id).await)?;
        match task.as_ref().map(crate::engine::Task::state) {
            Some(TaskState::Running) => Ok(waiting(format!("task {id} to delete the VM"))),
            Some(TaskState::Done) => self.ledger.commit(Record::clear).await.map(|()| None),
            // Failed or forgotten: the VM is deleted again.
            _ => {
                self.ledger.commit(|record| record.deletion = TaskId::default()).await?;
                task.map_or(Ok(None), |task| Err(task.failure(&id).with_terminal_reason(self.reason)))
            }
        }
    }

    async fn deprovision(&mut self) -> Result<Option<Progress>> {
        let vm = self.ledger.record.vm.clone();
        if let Some(task) = self.found(self.engine.deprovision(&vm).await)? {
            self.ledger.commit(|record| record.deletion.clone_from(&task)).await?;
            return Ok(waiting(format!("task {task} to delete the VM")));
        }
        // The Engine also says 404 while a deletion is under way, whose reply may be lost and which may fail.
        if self.namesakes().await?.contains(&vm) {
            return Ok(waiting(format!("VM {vm} to disappear")));
        }
        self.ledger.commit(Record::clear).await.map(|()| None)
    }

    async fn settle_attempts(&mut self) -> Result<Option<Progress>> {
        if let Some(known) =
            self.ledger.record.attempts.iter().find(|attempt| !attempt.vm.is_empty()).cloned()
        {
            self.ledger
                .commit(|record| {
                    record.settle(&known);
                    record.vm.clone_from(&known.vm);
                })
                .await?;
            return Ok(None);
        }
        match self.search().await? {
            Search::Found => Ok(None),
            Search::Until(deadline) => {
                Ok(waiting(format!("the VM of an unclear provision call to appear, until {deadline:.0}")))
            }
            // The attempts stay on record, so a repeated clean-up looks once more.
            Search::Nothing(silent) => {
                for vm in silent {
                    tracing::warn!(%vm, "a VM has this Machine's name but shows no address, so it is left: check whose it is");
                }
                self.release_allocation().await.map(|()| Some(Progress::Done(())))
            }
        }
    }

    /// Only the controller of 2020 left an address to delete. One that is in use is someone else's by now.
    async fn release_allocation(&mut self) -> Result<()> {
        let allocation = self.ledger.record.allocation.clone();
        if !allocation.is_empty()
            && self
                .found(self.engine.address(&allocation).await)?
                .is_some_and(|address| address.status == AddressStatus::Inactive)
        {
            self.found(self.engine.delete_address(&allocation).await)?;
        }
        self.ledger.commit(|record| record.allocation = AddressId::default()).await
    }
}
