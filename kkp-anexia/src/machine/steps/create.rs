//! Orders a VM: its addresses and the intent are saved before the one provision call.

use std::net::IpAddr;

use kkp_core::machine::{ShutdownHold, UserData};
use kkp_core::{Error, ErrorKind, Result};

use super::pass::Pass;
use super::reserve::Addresses;
use crate::engine::was_refused;
use crate::machine::order::Order;
use crate::machine::status::attempt::{Attempt, Placement};
use crate::machine::status::record::{Phase, Record};

impl Pass<'_> {
    /// Clears the IDs of a VM that the Engine no longer knows. It stays on record for clean-up, in
    /// case the Engine was wrong.
    pub(crate) async fn retire_vm(&mut self) -> Result<()> {
        let vm = self.status.record.vm.clone();
        if self.namesake_ids().await?.contains(&vm) {
            let message = format!("VM {vm} cannot be read but is still listed, so no other is built yet");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let retired = Attempt { vm, ..Attempt::new(self.system.now(), []) };
        let retire = |record: &mut Record| {
            record.clear();
            record.attempts.push(retired.clone());
            record.set_phase(Phase::Initialising, "The VM was deleted elsewhere.");
        };
        self.status.save_decision(retire).await
    }

    pub(crate) async fn provision(&mut self, order: &Order, user_data: &UserData) -> Result<()> {
        self.delete_leftovers().await?;
        let mut addresses = self.reserve_all(order).await?;
        // One write saves the last reservation with the intent, unless something is to be waited for between them.
        if !order.has_key || self.engine.is_paused() {
            self.save_reservation(&mut addresses).await?;
        }
        let request = order.request(&addresses.by_network, user_data).await?;
        self.engine.sit_out_pause().await?;
        let (attempt, _hold) = match self.begin_attempt(order, &addresses) {
            Ok(begun) => begun,
            Err(error) => {
                self.save_reservation(&mut addresses).await?;
                return Err(error);
            }
        };
        self.save_intent(&attempt, &addresses).await?;
        match self.engine.provision(&request).await.map_err(|error| order.discreet(error)) {
            Ok(task) => {
                let saved = self.status.save_fact(|record| record.accept(&attempt, &task)).await;
                saved.map_err(|error| {
                    error.with_context(format_args!("task {task} builds the VM, but is not on record"))
                })
            }
            Err(error) if was_refused(&error) => {
                self.status
                    .save_fact(|record| record.withdraw(&attempt, Phase::Failed, &error.to_string()))
                    .await?;
                Err(self.engine_error(error))
            }
            Err(error) => {
                // The intent says much the same, so this write may fail.
                self.save_unclear_outcome(&attempt, &error).await.ok();
                Err(error
                    .with_kind(ErrorKind::Unavailable)
                    .with_context("the VM may be built all the same, and will be searched for"))
            }
        }
    }

    /// The attempt to make now, and the hold that lets its answer be saved.
    fn begin_attempt(&self, order: &Order, addresses: &Addresses) -> Result<(Attempt, ShutdownHold)> {
        let attempt = self.new_attempt(order, &addresses.by_network)?;
        let mut record = self.status.record.clone();
        addresses.complete(&mut record);
        // Waiting for a VLAN's turn or a pause can take minutes. The next pass reserves anew.
        if let Some(ip) = record.lapsing_address(&attempt) {
            let message = format!("the reservation of {ip} ran low before the VM could be ordered");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok((attempt, self.context.hold_shutdown()?))
    }

    fn new_attempt(&self, order: &Order, addresses: &[Vec<IpAddr>]) -> Result<Attempt> {
        let mut attempt = Attempt::new(self.system.now(), []);
        attempt.id = format!("{:016x}", self.system.random()?);
        for (network, ips) in order.networks.iter().zip(addresses) {
            attempt.addresses.extend(ips.iter().map(|ip| Placement { ip: *ip, vlan: network.vlan.clone() }));
        }
        Ok(attempt)
    }

    async fn save_intent(&mut self, attempt: &Attempt, addresses: &Addresses) -> Result<()> {
        let message = format!("The provision call has no known outcome yet. {}", self.search_notice(attempt));
        let intent = |record: &mut Record| {
            addresses.complete(record);
            record.begin(attempt);
            record.set_phase(Phase::Provisioning, &message);
        };
        let saved = self.status.save_decision(intent).await;
        // A write that failed may have landed. No call was made, so spare the next pass the grace period.
        if saved.is_err() && self.status.refresh().await.is_ok() {
            self.status.save_fact(|record| record.withdraw(attempt, Phase::Initialising, "")).await.ok();
        }
        saved
    }

    async fn save_unclear_outcome(&mut self, attempt: &Attempt, error: &Error) -> Result<()> {
        // The call may have taken minutes, which must not count against the grace period.
        let ended = Attempt { at: self.system.now(), ..attempt.clone() };
        let message =
            format!("The outcome of the provision call is unclear ({error}). {}", self.search_notice(&ended));
        let unclear = |record: &mut Record| {
            if record.attempts.last() == Some(attempt) && record.vm.is_empty() {
                record.attempts.pop();
                record.attempts.push(ended.clone());
                record.set_phase(Phase::Provisioning, &message);
            }
        };
        self.status.save_fact(unclear).await
    }
}
