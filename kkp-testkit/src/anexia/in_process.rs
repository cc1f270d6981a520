//! The simulated Engine without a socket, on Tokio's clock, which a test may pause.

use std::net::IpAddr;

use http::StatusCode;
use http::request::Parts;
use serde_json::Value;

use super::routes::router;
use super::world::{EngineTiming, Fate, IpFamily, SimulatedVm, World};

/// The Engine of an [`AnexiaSimulator`](crate::AnexiaSimulator), which answers function calls.
#[derive(Debug)]
pub struct InProcessEngine(World);

impl Default for InProcessEngine {
    fn default() -> Self {
        Self(World::new())
    }
}

impl InProcessEngine {
    /// How many reservations have been made. A request knows only of those made before it arrived.
    pub fn reservations_made(&self) -> usize {
        self.0.reservations_made
    }

    /// The status and the body of the reply.
    pub fn answer(&mut self, head: &Parts, body: &Value, known_reservations: usize) -> (StatusCode, Value) {
        router::answer(&mut self.0, head, body, known_reservations)
    }

    /// Sets how long the next task takes, and how it ends.
    pub fn plan_task(&mut self, timing: EngineTiming, fate: Fate) {
        self.0.timing = timing;
        self.0.next_task = fate;
    }

    /// Forgets all tasks. Their work goes on.
    pub fn forget_tasks(&mut self) {
        self.0.tasks.clear();
    }

    /// The address that would be reserved next.
    pub fn free_address(&self) -> Option<IpAddr> {
        self.0.free(IpFamily::V4, usize::MAX).next()
    }

    /// Adds a running VM of someone else's, and returns its identifier.
    pub fn add_vm(&mut self, full_name: &str, addresses: &[IpAddr]) -> String {
        self.0.add_foreign_vm(full_name, addresses)
    }

    /// Deletes a VM at once.
    pub fn remove_vm(&mut self, id: &str) {
        self.0.vms.retain(|vm| vm.shown.id != id);
    }

    /// The VMs that exist, in the order of their creation.
    pub fn vms(&self) -> impl Iterator<Item = &SimulatedVm> {
        self.0.live_vms().map(|vm| &vm.shown)
    }
}
