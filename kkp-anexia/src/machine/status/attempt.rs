//! A provision call whose outcome is not settled. Its serde form is stored, so it must stay readable.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::{NicInfo, TaskId, VlanId, VmId, VmInfo};

/// How long the Engine holds a reserved address.
pub(crate) const RESERVATION: Duration = Duration::from_secs(1800);

/// A provision call that may have left a VM which `instanceID` does not name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attempt {
    /// Tells a process's own attempt from another's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) id: String,
    pub(crate) at: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) addresses: Vec<Placement>,
    /// Set if the VM is known, and is not to be adopted.
    #[serde(skip_serializing_if = "VmId::is_empty")]
    pub(crate) vm: VmId,
    /// Its task, which the Engine did not know when last asked.
    #[serde(skip_serializing_if = "TaskId::is_empty")]
    pub(crate) task: TaskId,
    /// Whether its task failed, so that any VM it left is only to be deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) failed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub(crate) ip: IpAddr,
    /// Private addresses repeat across VLANs. It is unknown for what the Go controller reserved.
    #[serde(default, skip_serializing_if = "VlanId::is_empty")]
    pub(crate) vlan: VlanId,
}

impl Attempt {
    pub(crate) fn new(at: Timestamp, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        let addresses = addresses.into_iter().map(|ip| Placement { ip, vlan: VlanId::default() }).collect();
        Self { at, addresses, ..Self::default() }
    }

    /// The time that lies `period` after it.
    pub(crate) fn end_of(&self, period: Duration) -> Timestamp {
        self.at.checked_add(period).unwrap_or(Timestamp::MAX)
    }

    /// Whether its task failed, and may have left a VM without naming it.
    pub(super) fn is_unnamed_leftover(&self) -> bool {
        self.failed && self.vm.is_empty()
    }

    /// Whether it is too late to claim such a VM. Its address has become free, so a namesake that shows
    /// it may be someone else's.
    pub(crate) fn is_expired(&self, now: Timestamp) -> bool {
        self.is_unnamed_leftover() && self.end_of(RESERVATION) < now
    }

    pub(super) fn has_address(&self, ip: IpAddr) -> bool {
        self.addresses.iter().any(|saved| saved.ip == ip)
    }

    /// Whether the VM shows one of its addresses, in the right VLAN if both know theirs.
    pub(crate) fn built(&self, vm: &VmInfo) -> bool {
        self.addresses.iter().any(|saved| {
            let is_in_vlan =
                |nic: &&NicInfo| saved.vlan.is_empty() || nic.vlan.is_empty() || nic.vlan == saved.vlan;
            vm.nics.iter().filter(is_in_vlan).flat_map(NicInfo::addresses).any(|shown| shown == saved.ip)
        })
    }
}
