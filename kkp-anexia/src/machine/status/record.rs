//! What is known of a Machine's VM, and the changes that each event makes to that. Nothing here does I/O.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::attempt::{Attempt, RESERVATION};
use crate::engine::{AddressId, TaskId, VmId};

/// A reservation that lapses while the VM is built would keep it pending for ever.
const TIME_TO_BUILD: Duration = Duration::from_secs(300);
/// How many failed tasks stay on record for VMs that they may have left unnamed.
const MOST_UNNAMED_LEFTOVERS: usize = 8;
/// How many calls with an unclear outcome stay on record. Each has had a grace period of its own.
const MOST_UNCLEAR_ATTEMPTS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub(crate) vm: VmId,
    /// The task that builds, or has built, the VM.
    pub(crate) task: TaskId,
    /// The task that deletes it.
    pub(crate) deletion: TaskId,
    /// An address that the controller of 2020 allocated.
    pub(crate) allocation: AddressId,
    /// For each network, a slot for each of its prefixes.
    pub(super) networks: Vec<Vec<Option<Reservation>>>,
    pub(crate) attempts: Vec<Attempt>,
    /// Whether the last attempt was inferred from what the Go controller wrote, and is not saved yet.
    pub(super) has_inferred_attempt: bool,
    /// The phase, with a message for people.
    pub(super) phase: Option<(Phase, String)>,
    /// Since when the condition `Provisioned` has had its stored status, or its task.
    pub(crate) phase_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Initialising,
    Provisioning,
    Failed,
    Provisioned,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reservation {
    pub(super) ip: IpAddr,
    pub(super) binding: Binding,
    pub(super) expires: Timestamp,
}

impl Reservation {
    fn outlasts_build(&self, start: Timestamp) -> bool {
        start.checked_add(TIME_TO_BUILD).is_ok_and(|built| built < self.expires)
    }
}

/// Whether a VM was ordered with an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Binding {
    Unbound,
    Bound,
    Unknown,
}

/// One prefix of one network, by their places in the spec.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) network: usize,
    pub(crate) prefix: usize,
}

impl Record {
    /// Whether there is nothing to ask the Engine about, so that not even the token is needed.
    pub(crate) fn is_blank(&self) -> bool {
        self.vm.is_empty()
            && self.task.is_empty()
            && self.deletion.is_empty()
            && self.allocation.is_empty()
            && self.attempts.is_empty()
    }

    /// Saving an inferred attempt fixes its date, so that its grace period runs.
    pub(crate) fn keep_inferred_attempt(&mut self) {
        self.has_inferred_attempt = false;
    }

    pub(crate) fn set_phase(&mut self, phase: Phase, message: &str) {
        self.phase = Some((phase, message.into()));
    }

    /// The bound addresses of each network.
    pub(crate) fn bound_by_network(&self) -> Vec<Vec<IpAddr>> {
        let bound = |slots: &Vec<Option<Reservation>>| {
            slots.iter().flatten().filter(|held| held.binding == Binding::Bound).map(|held| held.ip).collect()
        };
        self.networks.iter().map(bound).collect()
    }

    /// The address reserved for a slot, if a new VM can still take it up.
    pub(crate) fn usable_address(&self, slot: Slot, now: Timestamp) -> Option<IpAddr> {
        let held = self.networks.get(slot.network)?.get(slot.prefix)?.as_ref()?;
        let reserved_at = held.expires.checked_sub(RESERVATION).unwrap_or(Timestamp::MIN);
        let may_be_in_use =
            self.attempts.iter().any(|attempt| attempt.at >= reserved_at && attempt.has_address(held.ip));
        (held.binding == Binding::Unbound && held.outlasts_build(now) && !may_be_in_use).then_some(held.ip)
    }

    /// An address of the attempt whose reservation could lapse before the VM is built.
    pub(crate) fn lapsing_address(&self, attempt: &Attempt) -> Option<IpAddr> {
        let mut reservations = self.networks.iter().flatten().flatten();
        let lapsing =
            reservations.find(|held| attempt.has_address(held.ip) && !held.outlasts_build(attempt.at));
        lapsing.map(|held| held.ip)
    }

    /// `shape` has the number of prefixes of each network.
    pub(crate) fn reserve(&mut self, shape: &[usize], slot: Slot, ip: IpAddr, asked_at: Timestamp) {
        self.networks.resize(shape.len(), Vec::new());
        for (slots, prefixes) in self.networks.iter_mut().zip(shape) {
            slots.resize(*prefixes, None);
        }
        if let Some(held) = self.networks.get_mut(slot.network).and_then(|slots| slots.get_mut(slot.prefix)) {
            let expires = asked_at.checked_add(RESERVATION).unwrap_or(asked_at);
            *held = Some(Reservation { ip, binding: Binding::Unbound, expires });
        }
    }

    /// Records the intent to provision. Each earlier attempt has been searched for in vain, and the oldest make room.
    pub(crate) fn begin(&mut self, attempt: &Attempt) {
        let unclear = self.attempts.iter().filter(|earlier| !earlier.failed).count();
        let mut surplus = (unclear + 1).saturating_sub(MOST_UNCLEAR_ATTEMPTS);
        while surplus > 0
            && let Some(oldest) = self.attempts.iter().position(|earlier| !earlier.failed)
        {
            self.attempts.remove(oldest);
            surplus -= 1;
        }
        self.attempts.push(attempt.clone());
    }

    /// Takes an attempt off the record as the one that counts. Other reservations are left to lapse.
    pub(crate) fn settle(&mut self, attempt: &Attempt) {
        self.attempts.retain(|other| other != attempt);
        for slot in self.networks.iter_mut().flatten() {
            match slot {
                Some(held) if attempt.has_address(held.ip) => held.binding = Binding::Bound,
                _ => *slot = None,
            }
        }
    }

    /// Takes off the record an attempt that is known to have built nothing.
    pub(crate) fn withdraw(&mut self, attempt: &Attempt, phase: Phase, message: &str) {
        if self.attempts.contains(attempt) {
            self.attempts.retain(|other| other != attempt);
            self.set_phase(phase, message);
        }
    }

    /// Records that the Engine answered an attempt with this task.
    pub(crate) fn accept(&mut self, attempt: &Attempt, task: &TaskId) {
        // Otherwise another process has adopted this VM, or has moved on and left it on record.
        if self.attempts.contains(attempt) && self.vm.is_empty() && self.task.is_empty() {
            self.settle(attempt);
            self.task.clone_from(task);
            self.set_phase(Phase::Provisioning, "");
        }
    }

    /// Records that an attempt built this VM.
    pub(crate) fn adopt(&mut self, attempt: &Attempt, vm: &VmId) {
        if attempt.failed {
            for leftover in self.attempts.iter_mut().filter(|other| *other == attempt) {
                leftover.vm.clone_from(vm);
            }
        } else {
            self.settle(attempt);
            self.vm.clone_from(vm);
            self.set_phase(Phase::Provisioned, "Adopted by name and address.");
        }
    }

    /// Ends the present task as failed. What it may have left stays on record, for the last few failures.
    pub(crate) fn fail(&mut self, task: &Attempt, vm: &VmId, message: &str) {
        self.clear();
        if !vm.is_empty() || !task.addresses.is_empty() {
            self.attempts.push(Attempt { vm: vm.clone(), failed: true, ..task.clone() });
        }
        let unnamed = self.attempts.iter().filter(|attempt| attempt.is_unnamed_leftover()).count();
        if unnamed > MOST_UNNAMED_LEFTOVERS
            && let Some(oldest) = self.attempts.iter().position(Attempt::is_unnamed_leftover)
        {
            self.attempts.remove(oldest);
        }
        self.set_phase(Phase::Failed, message);
    }

    /// Forgets the present VM, its tasks and its addresses.
    pub(crate) fn clear(&mut self) {
        self.vm = VmId::default();
        self.task = TaskId::default();
        self.deletion = TaskId::default();
        self.networks.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_is_usable_while_it_lasts_and_no_attempt_has_had_it() {
        let at = |second| Timestamp::constant(second, 0);
        let ip = IpAddr::from([10, 0, 0, 1]);
        let slot = Slot { network: 0, prefix: 0 };
        for (attempted_at, now, is_usable) in
            [(None, 2499, true), (None, 2500, false), (Some(1001), 1002, false), (Some(999), 1002, true)]
        {
            let mut record = Record::default();
            record.reserve(&[1], slot, ip, at(1000));
            record.attempts.extend(attempted_at.map(|second| Attempt::new(at(second), [ip])));
            assert_eq!(
                record.usable_address(slot, at(now)),
                is_usable.then_some(ip),
                "{attempted_at:?} {now}"
            );
        }
    }
}
