//! A Machine's record, and the two ways to save it.

use kkp_core::machine::{MachineContext, TerminalReason};
use kkp_core::{Error, ErrorKind, Machine, MachineUpdater, Result};

use super::record::Record;
use crate::spec::subject;

pub(super) struct Ledger<'a> {
    updater: &'a MachineUpdater,
    pub(super) machine: Machine,
    pub(super) record: Record,
}

fn record_of(machine: &Machine) -> Result<Record> {
    let is_object = machine.extra.get("status").is_none_or(|status| status.is_null() || status.is_object());
    let record = if is_object {
        Record::read(&machine.status.provider_status)
    } else {
        Err("status is not an object".into())
    };
    record.map_err(|cause| {
        let advice = "nothing is provisioned or deleted until it is repaired";
        Error::invalid(format!(
            "status.providerStatus of {} is unreadable, and {advice}: {cause}",
            subject(machine)
        ))
        .with_terminal_reason(TerminalReason::InvalidConfiguration)
    })
}

impl<'a> Ledger<'a> {
    /// Reads the Machine anew, since a stale status could lead to a second VM.
    pub(super) async fn open(context: &'a MachineContext, machine: &Machine) -> Result<Self> {
        let machine = context.updater().refresh(machine).await?;
        Ok(Self { updater: context.updater(), record: record_of(&machine)?, machine })
    }

    /// Saves a decision, unless the record that it rests on has changed, a deletion has begun, or the
    /// labels have changed, which can hand the Machine to another controller.
    pub(super) async fn commit(&mut self, change: impl FnMut(&mut Record) + Send) -> Result<()> {
        self.save(change, true).await
    }

    /// Saves a fact, on top of whatever others have saved meanwhile.
    pub(super) async fn amend(&mut self, change: impl FnMut(&mut Record) + Send) -> Result<()> {
        self.save(change, false).await
    }

    pub(super) async fn refresh(&mut self) -> Result<()> {
        let live = self.updater.refresh(&self.machine).await?;
        (self.record, self.machine) = (record_of(&live)?, live);
        Ok(())
    }

    async fn save(&mut self, mut change: impl FnMut(&mut Record) + Send, is_decision: bool) -> Result<()> {
        let basis = |machine: &Machine| {
            let metadata = &machine.metadata;
            (
                machine.status.provider_status.clone(),
                metadata.deletion_timestamp.is_some(),
                metadata.labels.clone(),
            )
        };
        let (decided_on, mut retries) = (basis(&self.machine), 0..8);
        loop {
            let (mut record, mut after) = (self.record.clone(), self.machine.clone());
            change(&mut record);
            if record == self.record {
                return Ok(());
            }
            after.status.provider_status = record.to_json();
            match self.updater.save(&self.machine, &after).await {
                Ok(saved) => {
                    (self.record, self.machine) = (record_of(&saved)?, saved);
                    return Ok(());
                }
                Err(error) if error.kind() == ErrorKind::Conflict && retries.next().is_some() => {
                    self.refresh().await?;
                    if is_decision && basis(&self.machine) != decided_on {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }
}
