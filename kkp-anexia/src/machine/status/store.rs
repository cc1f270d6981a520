//! Reads a Machine's record, and saves changes to it as a decision or as a fact.

use kkp_core::__private::api::{ConflictRetries, retry_on_conflict};
use kkp_core::machine::{MachineContext, TerminalReason};
use kkp_core::{Error, ErrorKind, Machine, MachineUpdater, Result};

use super::record::Record;
use super::wire;
use crate::engine::System;
use crate::spec::subject;

pub(crate) struct StatusStore<'a> {
    updater: &'a MachineUpdater,
    system: &'a dyn System,
    pub(crate) machine: Machine,
    pub(crate) record: Record,
}

#[derive(Clone, Copy, PartialEq)]
enum Save {
    Decision,
    Fact,
}

fn unreadable(machine: &Machine, cause: &str) -> Error {
    let advice = "nothing is provisioned or deleted until it is repaired";
    Error::invalid(format!(
        "status.providerStatus of {} is unreadable, and {advice}: {cause}",
        subject(machine)
    ))
    .with_terminal_reason(TerminalReason::InvalidConfiguration)
}

fn record_of(machine: &Machine, system: &dyn System) -> Result<Record> {
    if machine.extra.get("status").is_some_and(|status| !status.is_null() && !status.is_object()) {
        return Err(unreadable(machine, "status is not an object"));
    }
    wire::read(&machine.status.provider_status, system.now()).map_err(|cause| unreadable(machine, &cause))
}

/// Whether a decision that was made on `old` holds for `new`. Labels can hand a Machine to another controller.
fn has_same_basis(old: &Machine, new: &Machine) -> bool {
    old.status.provider_status == new.status.provider_status
        && old.metadata.deletion_timestamp.is_some() == new.metadata.deletion_timestamp.is_some()
        && old.metadata.labels == new.metadata.labels
}

impl<'a> StatusStore<'a> {
    /// Reads the Machine anew, since a stale status could lead to a second VM.
    pub(crate) async fn open(
        context: &'a MachineContext,
        machine: &Machine,
        system: &'a dyn System,
    ) -> Result<Self> {
        let machine = context.updater().refresh(machine).await?;
        Ok(Self { updater: context.updater(), system, record: record_of(&machine, system)?, machine })
    }

    /// Saves a decision, unless the record that it rests on has changed, a deletion has begun, or the
    /// labels have changed. That is a `Conflict`.
    pub(crate) async fn save_decision(&mut self, change: impl FnMut(&mut Record) + Send) -> Result<()> {
        self.save(Save::Decision, change).await
    }

    /// Saves a fact, on top of whatever others have saved meanwhile.
    pub(crate) async fn save_fact(&mut self, change: impl FnMut(&mut Record) + Send) -> Result<()> {
        self.save(Save::Fact, change).await
    }

    pub(crate) async fn refresh(&mut self) -> Result<()> {
        let live = self.updater.refresh(&self.machine).await?;
        self.take(live)
    }

    fn take(&mut self, stored: Machine) -> Result<()> {
        self.record = record_of(&stored, self.system)?;
        self.machine = stored;
        Ok(())
    }

    async fn save(&mut self, kind: Save, mut change: impl FnMut(&mut Record) + Send) -> Result<()> {
        let decided_on = self.machine.clone();
        let mut is_retry = false;
        let is_saved = retry_on_conflict!(ConflictRetries::at_most(8), async {
            if is_retry {
                self.refresh().await?;
            }
            is_retry = true;
            if kind == Save::Decision && !has_same_basis(&decided_on, &self.machine) {
                return Ok(false);
            }
            let mut record = self.record.clone();
            change(&mut record);
            self.write(&record).await?;
            Ok(true)
        })?;
        if is_saved {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Conflict, format!("{} changed since it was read", subject(&self.machine))))
    }

    async fn write(&mut self, record: &Record) -> Result<()> {
        if *record == self.record {
            return Ok(());
        }
        let mut after = self.machine.clone();
        after.status.provider_status =
            wire::write(&self.machine.status.provider_status, record, self.system.now())
                .map_err(|cause| unreadable(&self.machine, &cause))?;
        let saved = self.updater.save(&self.machine, &after).await?;
        self.take(saved)
    }
}
