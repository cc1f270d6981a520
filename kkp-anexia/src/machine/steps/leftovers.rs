//! Deletes the half-built VMs of failed tasks, before the next order and beside the VM that replaced them.

use kkp_core::Result;

use super::pass::Pass;
use super::search::Search;
use crate::machine::status::attempt::Attempt;

impl Pass<'_> {
    /// A VM stays on record until it has been seen gone, so a deletion that fails is made again.
    pub(super) async fn delete_leftovers(&mut self) -> Result<()> {
        let record = &self.status.record;
        let is_leftover =
            |attempt: &&Attempt| attempt.failed && !attempt.vm.is_empty() && attempt.vm != record.vm;
        let mut gone = Vec::new();
        for attempt in record.attempts.iter().filter(is_leftover) {
            let deletion = self.found(self.engine.deprovision(&attempt.vm).await)?;
            // The Engine also says 404 while a deletion is under way, and a young VM may not be listed yet.
            let would_be_listed = attempt.end_of(self.grace) < self.system.now();
            if deletion.is_none() && would_be_listed && !self.namesake_ids().await?.contains(&attempt.vm) {
                gone.push(attempt.clone());
            }
        }
        self.status.save_decision(|record| record.attempts.retain(|attempt| !gone.contains(attempt))).await
    }

    /// For a Machine that has its VM. Without leftovers on record, this makes no request.
    pub(super) async fn find_and_delete_leftovers(&mut self) -> Result<()> {
        while matches!(self.search(|attempt| attempt.failed).await?, Search::Recorded) {}
        self.delete_leftovers().await
    }
}
