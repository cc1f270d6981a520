//! `status.providerStatus`: read in all three generations, written in the current one.
//!
//! One value of the wrong type makes the Go controller discard the whole status and build a second VM,
//! and it drops keys that it does not know. So what the SDK adds is text in a condition of its own.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use kkp_core::__private::model::to_json;
use kkp_core::k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::engine::{AddressId, TaskId, VlanId, VmId, VmInfo, drop_nulls};

pub(super) const RESERVATION: Duration = Duration::from_secs(1800);
const PROVISIONED: &str = "Provisioned";
const UNSETTLED: &str = "UnsettledAttempts";
const GO_ZERO_TIME: Timestamp = Timestamp::constant(-62_135_596_800, 0);

pub(super) fn is_older(time: Timestamp, age: Duration) -> bool {
    time.checked_add(age).is_ok_and(|end| end < Timestamp::now())
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    #[serde(rename = "instanceID")]
    pub(super) vm: VmId,
    #[serde(rename = "provisioningID")]
    pub(super) task: TaskId,
    #[serde(rename = "deprovisioningID")]
    pub(super) deletion: TaskId,
    #[serde(rename = "ipAllocationID", skip_serializing_if = "AddressId::is_empty")]
    pub(super) allocation: AddressId,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<Condition>,
    #[serde(rename = "networkStatus", skip_serializing_if = "Vec::is_empty")]
    networks: Vec<Network>,
    #[serde(skip)]
    pub(super) attempts: Vec<Attempt>,
    /// Whether the last attempt was inferred from what the Go controller wrote, and is not saved yet.
    #[serde(skip)]
    has_inferred_attempt: bool,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Time>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Network {
    addresses: Vec<Slot>,
}

impl Network {
    fn in_state(&self, state: &str) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().filter(move |slot| slot.state == state).filter_map(|slot| slot.ip.parse().ok())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Slot {
    #[serde(rename = "reservedIP")]
    ip: String,
    #[serde(rename = "ipState")]
    state: String,
    #[serde(rename = "ipProvisioningExpires")]
    expires: Timestamp,
}

impl Default for Slot {
    fn default() -> Self {
        Self { ip: String::new(), state: String::new(), expires: GO_ZERO_TIME }
    }
}

/// A provision call that may have left a VM which `instanceID` does not name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Attempt {
    /// Tells a process's own attempt from another's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) id: String,
    pub(super) at: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) addresses: Vec<Placement>,
    /// Set if the VM is known, and is not to be adopted.
    #[serde(skip_serializing_if = "VmId::is_empty")]
    pub(super) vm: VmId,
    /// Its task, which the Engine did not know when last asked.
    #[serde(skip_serializing_if = "TaskId::is_empty")]
    pub(super) task: TaskId,
    /// Whether its task failed, so that any VM it left is only to be deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) failed: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Placement {
    pub(super) ip: IpAddr,
    /// Private addresses repeat across VLANs. It is unknown for what the Go controller reserved.
    #[serde(default, skip_serializing_if = "VlanId::is_empty")]
    pub(super) vlan: VlanId,
}

impl Attempt {
    pub(super) fn new(at: Timestamp, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        Self {
            at,
            addresses: addresses.into_iter().map(|ip| Placement { ip, vlan: VlanId::default() }).collect(),
            ..Self::default()
        }
    }

    fn is_unnamed_remains(&self) -> bool {
        self.failed && self.vm.is_empty()
    }

    /// Whether it is too late to claim what a failed task left unnamed. Its address has become free, so a
    /// namesake that shows it may be someone else's.
    pub(super) fn is_forfeit(&self) -> bool {
        self.is_unnamed_remains() && is_older(self.at, RESERVATION)
    }

    pub(super) fn built(&self, vm: &VmInfo) -> bool {
        self.addresses.iter().any(|saved| {
            let in_vlan = vm
                .nics
                .iter()
                .filter(|nic| saved.vlan.is_empty() || nic.vlan.is_empty() || nic.vlan == saved.vlan);
            in_vlan.flat_map(crate::engine::NicInfo::addresses).any(|shown| shown == saved.ip)
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Initialising,
    Provisioning,
    Failed,
    Provisioned,
}

impl Record {
    pub(super) fn read(status: &Value) -> Result<Self, String> {
        if status.is_null() {
            return Ok(Self::default());
        }
        let status = drop_nulls(status.clone());
        let fields = status.as_object().ok_or("it is not an object")?;
        let mut record = Self::deserialize(&status).map_err(|error| {
            let is_bad = |(key, value): &(&String, &Value)| {
                Self::deserialize(Value::from_iter([(*key, (*value).clone())])).is_err()
            };
            format!("{}: {error}", fields.iter().find(is_bad).map_or("", |(key, _)| key))
        })?;
        let old = ["reservedIP", "ipState", "ipProvisioningExpires"]
            .map(|key| Some((key, record.other.remove(key)?)));
        let old = Slot::deserialize(old.into_iter().flatten().collect::<Value>())
            .map_err(|error| format!("its reservation: {error}"))?;
        if record.networks.is_empty() && !old.ip.is_empty() {
            record.networks = vec![Network { addresses: vec![old] }];
        }
        if let Some(slot) =
            record.slots().find(|slot| !slot.ip.is_empty() && slot.ip.parse::<IpAddr>().is_err())
        {
            return Err(format!("reservedIP: {:?} is not an IP address", slot.ip));
        }
        if let Some(own) = record.conditions.iter().find(|condition| condition.kind == UNSETTLED) {
            record.attempts = serde_json::from_str(&own.message)
                .map_err(|error| format!("the condition {UNSETTLED}: {error}"))?;
        }
        let inferred = record.unclear_call_by_go();
        record.has_inferred_attempt = inferred.is_some();
        record.attempts.extend(inferred);
        Ok(record)
    }

    /// The Go controller saves this state after a provision call that failed, and that may have worked.
    fn unclear_call_by_go(&self) -> Option<Attempt> {
        self.provisioned().filter(|condition| condition.reason == "Provisioning")?;
        let is_recorded = |ip: &IpAddr| {
            self.attempts.iter().flat_map(|attempt| &attempt.addresses).any(|saved| saved.ip == *ip)
        };
        let addresses: Vec<_> = self
            .networks
            .iter()
            .flat_map(|network| network.in_state("Unbound"))
            .filter(|ip| !is_recorded(ip))
            .collect();
        // It repeats the call until the reservation lapses, and does not note when it last did.
        let lapse = self.slots().map(|slot| slot.expires).max().filter(|lapse| *lapse != GO_ZERO_TIME);
        let at = Timestamp::now().min(lapse.unwrap_or(Timestamp::MAX));
        (self.vm.is_empty() && self.task.is_empty() && !addresses.is_empty())
            .then(|| Attempt::new(at, addresses))
    }

    fn provisioned(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == PROVISIONED)
    }

    /// Since when the condition `Provisioned` has had its status.
    pub(super) fn phase_since(&self) -> Option<Timestamp> {
        Some(self.provisioned()?.last_transition_time.as_ref()?.0)
    }

    /// Saving an inferred attempt fixes its date, so that its grace period runs.
    pub(super) fn keep_inferred_attempt(&mut self) {
        self.has_inferred_attempt = false;
    }

    /// Whether there is nothing to ask the Engine about, so that not even the token is needed.
    pub(super) fn is_blank(&self) -> bool {
        self.vm.is_empty()
            && self.task.is_empty()
            && self.deletion.is_empty()
            && self.allocation.is_empty()
            && self.attempts.is_empty()
    }

    pub(super) fn to_json(&self) -> Value {
        let mut written = self.clone();
        if self.attempts.is_empty() {
            written.conditions.retain(|condition| condition.kind != UNSETTLED);
        } else {
            written.set_condition(UNSETTLED, "True", "VMMayExist", &to_json(&self.attempts).to_string());
        }
        to_json(&written)
    }

    pub(super) fn set_phase(&mut self, phase: Phase, message: &str) {
        let (status, reason) = match phase {
            Phase::Initialising => ("Unknown", "Initialising"),
            Phase::Provisioning => ("False", "Provisioning"),
            Phase::Failed => ("False", "ProvisioningError"),
            Phase::Provisioned => ("True", "Provisioned"),
        };
        self.set_condition(PROVISIONED, status, reason, message);
    }

    fn set_condition(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        if !self.conditions.iter().any(|condition| condition.kind == kind) {
            self.conditions.push(Condition { kind: kind.into(), ..Condition::default() });
        }
        for condition in self.conditions.iter_mut().filter(|condition| condition.kind == kind) {
            if condition.status != status {
                condition.last_transition_time = Some(Time(Timestamp::now()));
            }
            (condition.status, condition.reason, condition.message) =
                (status.into(), reason.into(), message.into());
        }
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.networks.iter().flat_map(|network| &network.addresses)
    }

    /// The bound addresses of each network.
    pub(super) fn bound_by_network(&self) -> Vec<Vec<IpAddr>> {
        self.networks.iter().map(|network| network.in_state("Bound").collect()).collect()
    }

    /// The reservation for a prefix of a network, if a new VM can still take it up. One that lapses
    /// under way would keep the VM pending for ever, and an earlier attempt's may be in use.
    pub(super) fn usable(&self, network: usize, prefix: usize) -> Option<IpAddr> {
        let slot = self.networks.get(network)?.addresses.get(prefix)?;
        let is_fresh =
            slot.state == "Unbound" && slot.expires.duration_since(Timestamp::now()).as_secs() > 300;
        let mut spent = self
            .attempts
            .iter()
            .filter(|attempt| attempt.at >= slot.expires.checked_sub(RESERVATION).unwrap_or(GO_ZERO_TIME));
        let ip = slot.ip.parse().ok().filter(|_| is_fresh)?;
        (!spent.any(|attempt| attempt.addresses.iter().any(|saved| saved.ip == ip))).then_some(ip)
    }

    /// `shape` has the number of prefixes of each network.
    pub(super) fn reserve(
        &mut self,
        shape: &[usize],
        (network, prefix): (usize, usize),
        ip: IpAddr,
        asked_at: Timestamp,
    ) {
        self.networks.resize_with(shape.len(), Network::default);
        for (network, prefixes) in self.networks.iter_mut().zip(shape) {
            network.addresses.resize_with(*prefixes, Slot::default);
        }
        if let Some(slot) =
            self.networks.get_mut(network).and_then(|network| network.addresses.get_mut(prefix))
        {
            *slot = Slot {
                ip: ip.to_string(),
                state: "Unbound".into(),
                expires: asked_at.checked_add(RESERVATION).unwrap_or(asked_at),
            };
        }
    }

    /// Takes an attempt off the record as the one that counts. Other reservations are left to lapse.
    pub(super) fn settle(&mut self, attempt: &Attempt) {
        self.attempts.retain(|other| other != attempt);
        for slot in self.networks.iter_mut().flat_map(|network| &mut network.addresses) {
            if attempt.addresses.iter().any(|saved| slot.ip.parse() == Ok(saved.ip)) {
                slot.state = "Bound".into();
            } else {
                *slot = Slot::default();
            }
        }
    }

    /// Records that an attempt built this VM.
    pub(super) fn adopt(&mut self, attempt: &Attempt, vm: &VmId) {
        if attempt.failed {
            self.attempts
                .iter_mut()
                .filter(|other| *other == attempt)
                .for_each(|remains| remains.vm.clone_from(vm));
        } else {
            self.settle(attempt);
            self.vm.clone_from(vm);
            self.set_phase(Phase::Provisioned, "Adopted by name and address.");
        }
    }

    /// Ends the present task as failed. What it may have left stays on record, for the last few failures.
    pub(super) fn fail(&mut self, task: &Attempt, vm: &VmId, message: &str) {
        let remains = Attempt { vm: vm.clone(), failed: true, ..task.clone() };
        self.clear();
        self.attempts
            .extend(Some(remains).filter(|remains| !remains.vm.is_empty() || !remains.addresses.is_empty()));
        let unnamed: Vec<_> =
            (0..self.attempts.len()).filter(|at| self.attempts[*at].is_unnamed_remains()).collect();
        if unnamed.len() > 8 {
            self.attempts.remove(unnamed[0]);
        }
        self.set_phase(Phase::Failed, message);
    }

    /// Forgets the present VM, its tasks and its addresses.
    pub(super) fn clear(&mut self) {
        (self.vm, self.task, self.deletion) = Default::default();
        self.networks.clear();
    }
}
