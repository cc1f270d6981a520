//! Orders a VM: each reservation and then the intent are saved before the one provision call.

use std::net::IpAddr;

use jiff::Timestamp;
use kkp_core::machine::{TerminalReason, UserData};
use kkp_core::{Error, ErrorKind, Result};

use super::observe::{Pass, judged};
use super::order::Order;
use super::record::{Attempt, Phase, Placement, RESERVATION, Record};
use crate::engine::{ReserveRequest, was_refused};

impl Pass<'_> {
    /// Clears the IDs of a VM that the Engine no longer knows. It stays on record for clean-up, in
    /// case the Engine was wrong.
    pub(super) async fn retire_vm(&mut self) -> Result<()> {
        let vm = &self.ledger.record.vm;
        if self.namesakes().await?.contains(vm) {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("VM {vm} cannot be read but is still listed, so no other is built yet"),
            ));
        }
        let retired = Attempt { vm: self.ledger.record.vm.clone(), ..Attempt::new(Timestamp::now(), []) };
        self.ledger
            .commit(|record| {
                record.clear();
                record.attempts.push(retired.clone());
                record.set_phase(Phase::Initialising, "The VM was deleted elsewhere.");
            })
            .await
    }

    async fn reserve(&mut self, order: &Order) -> Result<Vec<Vec<IpAddr>>> {
        let shape: Vec<_> = order.networks.iter().map(|(_, prefixes)| prefixes.len()).collect();
        let mut addresses = Vec::new();
        for (network, (vlan, prefixes)) in order.networks.iter().enumerate() {
            let mut own = Vec::new();
            for (slot, prefix) in prefixes.iter().enumerate() {
                if let Some(ip) = self.ledger.record.usable(network, slot) {
                    own.push(ip);
                    continue;
                }
                let request = ReserveRequest::new(order.location.clone(), vlan.clone())
                    .with_prefix(prefix.clone())
                    .with_period(RESERVATION);
                let asked_at = Timestamp::now();
                let reserved = self
                    .engine
                    .reserve_addresses(&request)
                    .await
                    .map_err(|error| judged(order.discreet(error), self.reason))?;
                let Some(ip) = reserved.first().map(|address| address.ip) else {
                    let pool = if prefix.is_empty() {
                        format!("VLAN {vlan}")
                    } else {
                        format!("prefix {prefix} of VLAN {vlan}")
                    };
                    let full = Error::new(
                        ErrorKind::Failed,
                        format!("cannot reserve an address: {pool} has none free"),
                    );
                    return Err(order
                        .discreet(full)
                        .with_terminal_reason(TerminalReason::InsufficientResources));
                };
                self.ledger
                    .commit(|record| {
                        record.reserve(&shape, (network, slot), ip, asked_at);
                        record.set_phase(Phase::Initialising, "");
                    })
                    .await?;
                own.push(ip);
            }
            addresses.push(own);
        }
        Ok(addresses)
    }

    pub(super) async fn provision(&mut self, order: &Order, user_data: &UserData) -> Result<()> {
        self.discard_remains().await?;
        let addresses = self.reserve(order).await?;
        let request = order.request(&addresses, user_data).await?;
        let placed = order
            .networks
            .iter()
            .zip(&addresses)
            .flat_map(|((vlan, _), ips)| ips.iter().map(|ip| Placement { ip: *ip, vlan: vlan.clone() }));
        let id = getrandom::u64()
            .map_err(|_| Error::new(ErrorKind::Unavailable, "the system gives no random numbers"))?;
        let attempt = Attempt {
            id: format!("{id:016x}"),
            addresses: placed.collect(),
            ..Attempt::new(Timestamp::now(), [])
        };
        let withdraw = |record: &mut Record, phase, message: &str| {
            if record.attempts.contains(&attempt) {
                record.attempts.retain(|other| *other != attempt);
                record.set_phase(phase, message);
            }
        };

        let searching = self.searching(&attempt);
        let intent = |record: &mut Record| {
            record.attempts.push(attempt.clone());
            record.set_phase(
                Phase::Provisioning,
                &format!("The provision call has no known outcome yet. {searching}"),
            );
        };
        if let Err(error) = self.ledger.commit(intent).await {
            // The write may have landed. No call was made, so spare the next pass the grace period.
            if self.ledger.refresh().await.is_ok() {
                self.ledger.amend(|record| withdraw(record, Phase::Initialising, "")).await.ok();
            }
            return Err(error);
        }

        match self.engine.provision(&request).await.map_err(|error| order.discreet(error)) {
            Ok(task) => {
                let accepted = |record: &mut Record| {
                    // Otherwise another process has adopted this VM, or has moved on and left it on record.
                    if record.attempts.contains(&attempt) && record.vm.is_empty() && record.task.is_empty() {
                        record.settle(&attempt);
                        record.task.clone_from(&task);
                        record.set_phase(Phase::Provisioning, "");
                    }
                };
                self.ledger.amend(accepted).await.map_err(|error| {
                    error.with_context(format_args!("task {task} builds the VM, but is not on record"))
                })
            }
            Err(error) if was_refused(&error) => {
                let message = error.to_string();
                self.ledger.amend(|record| withdraw(record, Phase::Failed, &message)).await?;
                Err(judged(error, self.reason))
            }
            Err(error) => {
                // The call may have taken minutes, which must not count against the grace period.
                let ended = Attempt { at: Timestamp::now(), ..attempt.clone() };
                let message = format!(
                    "The outcome of the provision call is unclear ({error}). {}",
                    self.searching(&ended)
                );
                let unclear = |record: &mut Record| {
                    if record.attempts.last() == Some(&attempt) && record.vm.is_empty() {
                        record.attempts.pop();
                        record.attempts.push(ended.clone());
                        record.set_phase(Phase::Provisioning, &message);
                    }
                };
                // The intent says much the same, so this write may fail.
                self.ledger.amend(unclear).await.ok();
                Err(error
                    .with_kind(ErrorKind::Unavailable)
                    .with_context("the VM may be built all the same, and will be searched for"))
            }
        }
    }
}
