//! Reserves the addresses of an order. Each is saved before the next is asked for, and the last by the caller.

use std::net::IpAddr;

use jiff::Timestamp;
use kkp_core::machine::TerminalReason;
use kkp_core::{Error, ErrorKind, Result};

use super::pass::Pass;
use crate::engine::{PrefixId, ReserveRequest, VlanId};
use crate::machine::order::Order;
use crate::machine::status::attempt::RESERVATION;
use crate::machine::status::record::{Phase, Record, Slot};

pub(super) struct Addresses {
    pub(super) by_network: Vec<Vec<IpAddr>>,
    unsaved: Option<Reserved>,
}

struct Reserved {
    /// The number of prefixes of each network.
    shape: Vec<usize>,
    slot: Slot,
    ip: IpAddr,
    asked_at: Timestamp,
}

impl Addresses {
    /// Adds the reservation that is not saved yet, if there is one.
    pub(super) fn complete(&self, record: &mut Record) {
        if let Some(Reserved { shape, slot, ip, asked_at }) = &self.unsaved {
            record.reserve(shape, *slot, *ip, *asked_at);
            record.set_phase(Phase::Initialising, "");
        }
    }
}

impl Pass<'_> {
    pub(super) async fn reserve_all(&mut self, order: &Order) -> Result<Addresses> {
        let shape: Vec<_> = order.networks.iter().map(|network| network.prefixes.len()).collect();
        let mut addresses = Addresses { by_network: Vec::new(), unsaved: None };
        for (network_index, network) in order.networks.iter().enumerate() {
            let mut own = Vec::new();
            for (prefix_index, prefix) in network.prefixes.iter().enumerate() {
                self.save_reservation(&mut addresses).await?;
                let slot = Slot { network: network_index, prefix: prefix_index };
                let now = self.system.now();
                if let Some(ip) = self.status.record.usable_address(slot, now) {
                    own.push(ip);
                    continue;
                }
                let ip = self.reserve(order, &network.vlan, prefix).await?;
                addresses.unsaved = Some(Reserved { shape: shape.clone(), slot, ip, asked_at: now });
                own.push(ip);
            }
            addresses.by_network.push(own);
        }
        Ok(addresses)
    }

    /// This makes no request if all are saved.
    pub(super) async fn save_reservation(&mut self, addresses: &mut Addresses) -> Result<()> {
        self.status.save_decision(|record| addresses.complete(record)).await?;
        addresses.unsaved = None;
        Ok(())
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
}
