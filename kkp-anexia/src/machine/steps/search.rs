//! Looks for the VMs of unsettled attempts, by name and address.

use std::future::ready;

use futures::TryStreamExt;
use jiff::Timestamp;
use kkp_core::__private::api::concurrently;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;

use super::observe::{Pass, judged};
use super::record::{Attempt, Record};
use crate::engine::{NicInfo, TaskState, VmId};

pub(super) enum Search {
    /// The record has changed.
    Found,
    /// Nothing yet, but it is too early to give up.
    Until(Timestamp),
    /// With the namesakes that show no address, and so cannot be told from ours.
    Nothing(Vec<VmId>),
}

impl Pass<'_> {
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
        self.ledger.commit(Record::keep_inferred_attempt).await?;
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
                _ if attempt.is_forfeit() => {
                    for vm in matches {
                        tracing::warn!(
                            vm,
                            "a VM has this Machine's name and the address of a task that failed long ago, so it is left: check whose it is"
                        );
                    }
                    self.ledger.commit(|record| record.attempts.retain(|other| other != attempt)).await?;
                }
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
