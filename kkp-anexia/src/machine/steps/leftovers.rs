//! Deletes the half-built VMs of failed tasks, before the next order and beside the VM that replaced them.

use kkp_core::Result;

use super::observe::Pass;
use super::record::{Attempt, is_older};
use super::search::Search;

impl Pass<'_> {
    /// A VM stays on record until it has been seen gone, so a deletion that fails is made again.
    pub(super) async fn discard_remains(&mut self) -> Result<()> {
        let mut gone = Vec::new();
        let record = &self.ledger.record;
        let is_remains =
            |attempt: &&Attempt| attempt.failed && !attempt.vm.is_empty() && attempt.vm != record.vm;
        for attempt in record.attempts.iter().filter(is_remains) {
            // The Engine also says 404 while a deletion is under way, and a young VM may not be listed yet.
            if self.found(self.engine.deprovision(&attempt.vm).await)?.is_none()
                && is_older(attempt.at, self.grace)
                && !self.namesakes().await?.contains(&attempt.vm)
            {
                gone.push(attempt.clone());
            }
        }
        self.ledger.commit(|record| record.attempts.retain(|attempt| !gone.contains(attempt))).await
    }

    /// For a Machine that has its VM. Without remains on record, this makes no request.
    pub(super) async fn sweep_remains(&mut self) -> Result<()> {
        while matches!(self.search_for(|attempt| attempt.failed).await?, Search::Found) {}
        self.discard_remains().await
    }
}
