//! Deletes the half-built VMs of failed tasks, before the next order and beside the VM that replaced them.

use kkp_core::Result;

use super::observe::{Pass, Search};

impl Pass<'_> {
    /// A VM stays on record until it has been seen gone, so a deletion that fails is made again.
    pub(super) async fn discard_remains(&mut self) -> Result<()> {
        let mut gone = Vec::new();
        for attempt in
            self.ledger.record.attempts.iter().filter(|attempt| attempt.failed && !attempt.vm.is_empty())
        {
            // The Engine also says 404 while a deletion is under way.
            if self.found(self.engine.deprovision(&attempt.vm).await)?.is_none()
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
