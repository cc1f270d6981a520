//! The simulator's state. Nothing runs in the background: each thing has the times at which it changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::catalog::VLAN;

/// A time that no test outlasts.
const NEVER: Duration = Duration::from_secs(1 << 30);

/// How long things take in the simulator. A change applies to what starts after it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EngineTiming {
    /// How long a task runs (100 ms).
    pub task: Duration,
    /// How long after its order a VM appears in searches (50 ms).
    pub search_lag: Duration,
    /// How long after its task a VM shows its addresses (50 ms).
    pub address_lag: Duration,
    /// The longest that a reservation lasts, whatever was asked for (30 min).
    pub reservation: Duration,
}

impl Default for EngineTiming {
    fn default() -> Self {
        let lag = Duration::from_millis(50);
        Self { task: lag * 2, search_lag: lag, address_lag: lag, reservation: Duration::from_secs(1800) }
    }
}

/// A VM that exists in the simulator, or is being built or deleted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SimulatedVm {
    /// Its identifier.
    pub id: String,
    /// `<customer number>-<hostname>`.
    pub name: String,
    /// The addresses that it was ordered with.
    pub addresses: Vec<IpAddr>,
    /// The body of its provision request.
    pub request: Value,
    /// The identifier of its template.
    pub template: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IpFamily {
    V4,
    V6,
}

/// How a task will end.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    /// It does its work.
    #[default]
    Succeeds,
    /// An order leaves no VM, and a deletion leaves the VM.
    Fails,
    /// An order leaves a half-built VM, which the task names.
    FailsLeavingVm,
}

#[derive(Clone, Debug)]
pub(super) struct Task {
    id: String,
    pub(super) vm: String,
    pub(super) ends: Instant,
    pub(super) fate: Fate,
}

#[derive(Debug)]
pub(super) struct Vm {
    pub(super) shown: SimulatedVm,
    /// When it appears in searches.
    pub(super) searchable: Instant,
    /// When it has its disks and interfaces.
    pub(super) built: Instant,
    /// When it shows its addresses.
    pub(super) addressed: Instant,
    /// While a deletion runs, the VM can be searched for but not read.
    pub(super) deleting_until: Option<Instant>,
    /// When it ceases to exist.
    pub(super) gone: Option<Instant>,
    pub(super) powered: bool,
}

#[derive(Debug)]
pub(super) struct Reservation {
    pub(super) ip: IpAddr,
    pub(super) lapses: Instant,
    /// How many reservations were made before it.
    serial: usize,
}

#[derive(Debug)]
pub(super) struct World {
    pub(super) timing: EngineTiming,
    pub(super) pool_size: u16,
    pub(super) next_task: Fate,
    pub(super) tasks: HashMap<String, Task>,
    pub(super) vms: Vec<Vm>,
    pub(super) addresses: BTreeMap<String, Reservation>,
    pub(super) reservations_made: usize,
    ids: u64,
}

impl Vm {
    pub(super) fn is_on(&self) -> bool {
        self.powered && self.built <= Instant::now()
    }

    pub(super) fn exists(&self) -> bool {
        self.gone.is_none_or(|gone| Instant::now() < gone)
    }
}

impl World {
    pub(super) fn new() -> Self {
        Self {
            timing: EngineTiming::default(),
            pool_size: 60_000,
            next_task: Fate::default(),
            tasks: HashMap::new(),
            vms: Vec::new(),
            addresses: BTreeMap::new(),
            reservations_made: 0,
            ids: 0,
        }
    }

    fn next_id(&mut self) -> String {
        self.ids += 1;
        format!("{:032x}", self.ids)
    }

    pub(super) fn live_vms(&self) -> impl Iterator<Item = &Vm> {
        self.vms.iter().filter(|vm| vm.exists())
    }

    pub(super) fn readable_vm(&mut self, id: &str) -> Option<&mut Vm> {
        self.vms.iter_mut().find(|vm| {
            vm.shown.id == id && vm.exists() && vm.deleting_until.is_none_or(|end| end <= Instant::now())
        })
    }

    /// The free addresses of a prefix, as they were after the first `known` reservations.
    pub(super) fn free(&self, family: IpFamily, known: usize) -> impl Iterator<Item = IpAddr> + use<> {
        let reserved = self
            .addresses
            .values()
            .filter(|held| held.serial < known && Instant::now() < held.lapses)
            .map(|held| held.ip);
        let taken: HashSet<_> =
            reserved.chain(self.live_vms().flat_map(|vm| vm.shown.addresses.iter().copied())).collect();
        let nth = move |host: u16| match family {
            IpFamily::V6 => IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, host)),
            IpFamily::V4 => {
                let [high, low] = host.to_be_bytes();
                IpAddr::from(Ipv4Addr::new(10, 20, high, low))
            }
        };
        (2..self.pool_size.saturating_add(2)).map(nth).filter(move |ip| !taken.contains(ip))
    }

    pub(super) fn reserve(&mut self, ip: IpAddr, period: Duration) -> String {
        let id = self.next_id();
        let lapses = Instant::now() + period.min(self.timing.reservation);
        self.addresses.insert(id.clone(), Reservation { ip, lapses, serial: self.reservations_made });
        self.reservations_made += 1;
        id
    }

    fn start_task(&mut self, vm: &str, takes: Duration) -> Task {
        let task = Task {
            id: self.next_id(),
            vm: vm.into(),
            ends: Instant::now() + takes,
            fate: std::mem::take(&mut self.next_task),
        };
        self.tasks.insert(task.id.clone(), task.clone());
        task
    }

    /// Starts to build a VM, and returns the task's identifier.
    pub(super) fn provision(&mut self, template: &str, request: &Value) -> String {
        let nics = || request["network"].as_array().into_iter().flatten();
        let addresses: Vec<IpAddr> = nics()
            .flat_map(|nic| nic["ips"].as_array().into_iter().flatten())
            .filter_map(|ip| ip.as_str()?.parse().ok())
            .collect();
        let is_reserved =
            |ip: &IpAddr| self.addresses.values().any(|held| held.ip == *ip && Instant::now() < held.lapses);
        let completes = addresses.iter().all(is_reserved) && nics().all(|nic| nic["nic_type"] == "virtio");
        let id = self.next_id();
        let name = format!("123456-{}", request["hostname"].as_str().unwrap_or_default());
        let task = self.start_task(&id, if completes { self.timing.task } else { NEVER });
        let built = if task.fate == Fate::Succeeds { task.ends } else { task.ends + NEVER };
        self.vms.push(Vm {
            shown: SimulatedVm { id, name, addresses, request: request.clone(), template: template.into() },
            searchable: Instant::now() + self.timing.search_lag,
            built,
            addressed: built + self.timing.address_lag,
            deleting_until: None,
            gone: (task.fate == Fate::Fails).then_some(task.ends),
            powered: true,
        });
        task.id
    }

    /// Starts to delete a VM, if it can be read, and returns the task's identifier.
    pub(super) fn deprovision(&mut self, id: &str, is_delayed: bool) -> Option<String> {
        self.readable_vm(id)?;
        let task = self.start_task(id, if is_delayed { NEVER } else { self.timing.task });
        let vm = self.readable_vm(id)?;
        vm.deleting_until = Some(task.ends);
        vm.gone = (task.fate == Fate::Succeeds).then_some(task.ends);
        Some(task.id)
    }

    pub(super) fn finish_tasks(&mut self) {
        let now = Instant::now();
        let of_vms = self.vms.iter_mut().flat_map(|vm| {
            [Some(&mut vm.built), Some(&mut vm.addressed), vm.deleting_until.as_mut(), vm.gone.as_mut()]
        });
        for time in of_vms.flatten().chain(self.tasks.values_mut().map(|task| &mut task.ends)) {
            let is_never = *time >= now + NEVER / 2;
            if !is_never {
                *time = now.min(*time);
            }
        }
    }

    pub(super) fn add_foreign_vm(&mut self, name: &str, addresses: &[IpAddr]) -> String {
        let id = self.next_id();
        let now = Instant::now();
        let request = json!({"network": [{"vlan": VLAN, "ips": addresses}]});
        let shown = SimulatedVm {
            id: id.clone(),
            name: name.into(),
            addresses: addresses.into(),
            request,
            template: String::new(),
        };
        self.vms.push(Vm {
            shown,
            searchable: now,
            built: now,
            addressed: now,
            deleting_until: None,
            gone: None,
            powered: true,
        });
        id
    }
}
