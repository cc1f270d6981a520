//! Looks for the VMs of unsettled attempts, by name and address.

use std::future::ready;

use futures::TryStreamExt;
use jiff::Timestamp;
use kkp_core::__private::api::concurrently;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;

use super::pass::Pass;
use crate::engine::{TaskState, VmId};
use crate::machine::decide::{Namesake, SearchVerdict, candidates, is_namesake, judge_search};
use crate::machine::status::attempt::Attempt;
use crate::machine::status::record::Record;

pub(super) enum Search {
    /// The record has a VM or a task that it did not have.
    Recorded,
    /// Nothing yet, but it is too early to give up.
    Until(Timestamp),
    /// With the namesakes that show no address, and so cannot be told from ours.
    Nothing(Vec<VmId>),
}

impl Pass<'_> {
    /// Adopts the namesake that shows an address of one of the sought attempts.
    pub(super) async fn search(&mut self, is_sought: fn(&Attempt) -> bool) -> Result<Search> {
        self.status.save_decision(Record::keep_inferred_attempt).await?;
        let started = self.system.now();
        let mut sought = self.status.record.attempts.clone();
        sought.retain(|attempt| attempt.vm.is_empty() && is_sought(attempt));
        if sought.is_empty() {
            return Ok(Search::Nothing(Vec::new()));
        }
        if self.resume_task(&sought).await? {
            return Ok(Search::Recorded);
        }
        let namesakes = self.unrecorded_namesakes().await?;
        let now = self.system.now();
        let (expired, open): (Vec<_>, Vec<_>) =
            sought.into_iter().partition(|attempt| attempt.is_expired(now));
        self.drop_expired(&expired, &namesakes).await?;
        match judge_search(&open, &namesakes, self.grace, started) {
            SearchVerdict::Adopt(attempt, vm) => {
                self.status.save_decision(|record| record.adopt(&attempt, &vm)).await?;
                Ok(Search::Recorded)
            }
            SearchVerdict::Ambiguous(vms) => Err(ambiguous(&vms).with_terminal_reason(self.reason)),
            SearchVerdict::SearchUntil(deadline) => Ok(Search::Until(deadline)),
            SearchVerdict::GiveUp(without_address) => Ok(Search::Nothing(without_address)),
        }
    }

    /// The VMs that the Engine lists under the Machine's name.
    pub(super) async fn namesake_ids(&self) -> Result<Vec<VmId>> {
        let name = self.status.machine.name_any();
        let listed = self.engine.search_vms(&format!("%-{name}"));
        let namesakes = listed.try_filter(|vm| ready(is_namesake(&vm.name, &name) && !vm.id.is_empty()));
        let mut ids: Vec<_> =
            namesakes.map_ok(|vm| vm.id).try_collect().await.map_err(|error| self.engine_error(error))?;
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    async fn unrecorded_namesakes(&self) -> Result<Vec<Namesake>> {
        let record = &self.status.record;
        let mut ids = self.namesake_ids().await?;
        ids.retain(|id| *id != record.vm && record.attempts.iter().all(|attempt| attempt.vm != *id));
        let replies = concurrently(8, ids.iter().map(|id| self.engine.vm(id)).collect()).await;
        let mut namesakes = Vec::new();
        for (id, reply) in ids.into_iter().zip(replies) {
            namesakes.extend(self.found(reply)?.map(|vm| Namesake { id, vm }));
        }
        Ok(namesakes)
    }

    /// Takes up again a task that the Engine knows after all, and tells whether there was one.
    async fn resume_task(&mut self, attempts: &[Attempt]) -> Result<bool> {
        for attempt in attempts.iter().filter(|attempt| !attempt.task.is_empty()) {
            let task = self.found(self.engine.task(&attempt.task).await)?;
            if task.is_some_and(|task| task.state() != TaskState::Done || !task.vm.is_empty()) {
                let resume = |record: &mut Record| {
                    record.settle(attempt);
                    record.task.clone_from(&attempt.task);
                };
                self.status.save_decision(resume).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn drop_expired(&mut self, expired: &[Attempt], namesakes: &[Namesake]) -> Result<()> {
        for vm in expired.iter().flat_map(|attempt| candidates(attempt, namesakes)) {
            tracing::warn!(
                %vm,
                "a VM has this Machine's name and the address of a task that failed long ago, so it is left: \
                 check whose it is"
            );
        }
        self.status.save_decision(|record| record.attempts.retain(|attempt| !expired.contains(attempt))).await
    }
}

fn ambiguous(candidates: &[VmId]) -> Error {
    let candidates: Vec<_> = candidates.iter().map(VmId::as_str).collect();
    let message = format!(
        "it is ambiguous which VM, if any, is this Machine's: {}. In status.providerStatus, remove networkStatus \
and the condition UnsettledAttempts, and put the VM in instanceID if you know it to be this Machine's",
        candidates.join(", ")
    );
    Error::new(ErrorKind::Failed, message)
}
