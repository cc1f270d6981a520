//! The truth about every VM, and the promises that are checked against it.

use std::collections::{BTreeMap, BTreeSet};

use kkp_testkit::__private::{Fate, InProcessEngine};
use tokio::time::Instant;

/// A VM that the provider has ordered.
pub(crate) struct Ordered {
    pub(crate) machine: String,
    pub(crate) task: String,
    pub(crate) fate: Fate,
    pub(crate) readable: Instant,
    pub(crate) listed: Instant,
    pub(crate) trace: Trace,
    /// Whether a repeated deletion got a 404 before it was listed, which is just what a VM that is gone gives.
    pub(crate) has_seemed_gone: bool,
}

/// What leads from a Machine to a VM that shows no address.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trace {
    Nothing,
    /// The Machine has stored its task, and the Engine still knows that.
    Task,
    /// The Machine has stored its identifier.
    Identifier,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// By identifier.
    pub(crate) ordered: BTreeMap<String, Ordered>,
    pub(crate) foreign: BTreeSet<String>,
}

type Verdict = Result<(), String>;

impl Ledger {
    /// The Machine's VMs that run, or will.
    pub(crate) fn live<'a>(
        &'a self,
        engine: &'a InProcessEngine,
        machine: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let is_live = move |vm: &Ordered| vm.machine == machine && vm.fate == Fate::Succeeds;
        engine.vms().map(|vm| vm.id.as_str()).filter(move |id| self.ordered.get(*id).is_some_and(is_live))
    }

    /// After each request to the Engine.
    pub(crate) fn check_engine(&self, engine: &InProcessEngine) -> Verdict {
        let mut machines = BTreeMap::new();
        let mut addresses = BTreeMap::new();
        for vm in engine.vms() {
            if let Some(ordered) = self.ordered.get(&vm.id).filter(|ordered| ordered.fate == Fate::Succeeds)
                && let Some(other) = machines.insert(&ordered.machine, &vm.id)
            {
                return Err(format!("Machine {} has two live VMs, {other} and {}", ordered.machine, vm.id));
            }
            for address in &vm.addresses {
                if let Some(other) = addresses.insert(address, &vm.id) {
                    return Err(format!("the address {address} serves two VMs, {other} and {}", vm.id));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn check_deletion(&self, path: &str) -> Verdict {
        match self.foreign.iter().find(|id| path.contains(*id)) {
            Some(id) => Err(format!("the foreign VM {id} is deleted")),
            None => Ok(()),
        }
    }

    pub(crate) fn note_refused_deletion(&mut self, path: &str) {
        for (_, vm) in self.ordered.iter_mut().filter(|(id, _)| path.contains(*id)) {
            vm.has_seemed_gone |= Instant::now() < vm.listed;
        }
    }

    /// After each save, with the Machine's provider status.
    pub(crate) fn note_status(&mut self, machine: &str, status: &str) -> Verdict {
        let of_others = self.ordered.iter().filter(|(_, vm)| vm.machine != machine).map(|(id, _)| id);
        if let Some(id) = of_others.chain(&self.foreign).find(|id| status.contains(*id)) {
            return Err(format!("Machine {machine} has adopted the foreign VM {id}"));
        }
        for (id, vm) in &mut self.ordered {
            if status.contains(id) {
                vm.trace = Trace::Identifier;
            } else if vm.trace == Trace::Nothing && !vm.task.is_empty() && status.contains(&vm.task) {
                vm.trace = Trace::Task;
            }
        }
        Ok(())
    }

    pub(crate) fn note_forgotten_tasks(&mut self) {
        for vm in self.ordered.values_mut().filter(|vm| vm.trace != Trace::Identifier) {
            vm.trace = Trace::Nothing;
            vm.task.clear();
        }
    }

    /// A half-built VM that nothing leads to cannot be told from a stranger's, and is assumed away.
    pub(crate) fn leftovers<'a>(
        &'a self,
        engine: &'a InProcessEngine,
        machine: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let is_left = move |vm: &Ordered| {
            vm.machine == machine && vm.fate == Fate::FailsLeavingVm && vm.trace != Trace::Nothing
        };
        engine.vms().map(|vm| vm.id.as_str()).filter(move |id| self.ordered.get(*id).is_some_and(is_left))
    }

    pub(crate) fn check_nothing_is_left(&self, engine: &InProcessEngine, machine: &str) -> Verdict {
        let mut left = self.live(engine, machine).chain(self.leftovers(engine, machine));
        match left.find(|id| !self.ordered[*id].has_seemed_gone) {
            Some(id) => Err(format!("the deleted Machine {machine} leaves VM {id}")),
            None => Ok(()),
        }
    }
}
