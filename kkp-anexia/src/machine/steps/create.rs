//! Orders a VM: each reservation and then the intent are saved before the one provision call.

use std::net::IpAddr;

use kkp_core::machine::{TerminalReason, UserData};
use kkp_core::{Error, ErrorKind, Result};

use super::pass::Pass;
use crate::engine::{PrefixId, ReserveRequest, VlanId, was_refused};
use crate::machine::order::Order;
use crate::machine::status::attempt::{Attempt, Placement, RESERVATION};
use crate::machine::status::record::{Phase, Record, Slot};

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
        let addresses = self.reserve_all(order).await?;
        let request = order.request(&addresses, user_data).await?;
        self.engine.sit_out_pause().await?;
        let attempt = self.new_attempt(order, &addresses)?;
        // Waiting for a VLAN's turn or a pause can take minutes. The next pass reserves anew.
        if let Some(ip) = self.status.record.lapsing_address(&attempt) {
            let message = format!("the reservation of {ip} ran low before the VM could be ordered");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let _hold = self.context.hold_shutdown()?;
        self.save_intent(&attempt).await?;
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

    /// The addresses of each network.
    async fn reserve_all(&mut self, order: &Order) -> Result<Vec<Vec<IpAddr>>> {
        let shape: Vec<_> = order.networks.iter().map(|network| network.prefixes.len()).collect();
        let mut addresses = Vec::new();
        for (network_index, network) in order.networks.iter().enumerate() {
            let mut own = Vec::new();
            for (prefix_index, prefix) in network.prefixes.iter().enumerate() {
                let slot = Slot { network: network_index, prefix: prefix_index };
                let now = self.system.now();
                if let Some(ip) = self.status.record.usable_address(slot, now) {
                    own.push(ip);
                    continue;
                }
                let ip = self.reserve(order, &network.vlan, prefix).await?;
                let reserved = |record: &mut Record| {
                    record.reserve(&shape, slot, ip, now);
                    record.set_phase(Phase::Initialising, "");
                };
                self.status.save_decision(reserved).await?;
                own.push(ip);
            }
            addresses.push(own);
        }
        Ok(addresses)
    }

    async fn reserve(&self, order: &Order, vlan: &VlanId, prefix: &PrefixId) -> Result<IpAddr> {
        let request = ReserveRequest::new(order.location.clone(), vlan.clone())
            .with_prefix(prefix.clone())
            .with_period(RESERVATION);
        let reserved = self
            .engine
            .reserve_addresses(&request)
            .await
            .map_err(|error| self.engine_error(order.discreet(error)))?;
        if let Some(address) = reserved.first() {
            return Ok(address.ip);
        }
        let pool = if prefix.is_empty() {
            format!("VLAN {vlan}")
        } else {
            format!("prefix {prefix} of VLAN {vlan}")
        };
        let full = Error::new(ErrorKind::Failed, format!("cannot reserve an address: {pool} has none free"));
        Err(order.discreet(full).with_terminal_reason(TerminalReason::InsufficientResources))
    }

    fn new_attempt(&self, order: &Order, addresses: &[Vec<IpAddr>]) -> Result<Attempt> {
        let mut attempt = Attempt::new(self.system.now(), []);
        attempt.id = format!("{:016x}", self.system.random()?);
        for (network, ips) in order.networks.iter().zip(addresses) {
            attempt.addresses.extend(ips.iter().map(|ip| Placement { ip: *ip, vlan: network.vlan.clone() }));
        }
        Ok(attempt)
    }

    async fn save_intent(&mut self, attempt: &Attempt) -> Result<()> {
        let message = format!("The provision call has no known outcome yet. {}", self.search_notice(attempt));
        let intent = |record: &mut Record| {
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
