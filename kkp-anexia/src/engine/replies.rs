//! What the Engine answers. A field that is null or missing has its default, and unknown ones are ignored.

use std::net::IpAddr;

use kkp_core::{Error, ErrorKind};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::ids::{AddressId, LocationId, PrefixId, TaskId, TemplateId, VlanId, VmId};

/// The one error that does not fail a task.
pub(super) const HARMLESS_ERROR: &str =
    "The attempted operation cannot be performed in the current state (Powered on).";

/// Gives each reply the derives and attributes that they all share.
macro_rules! replies {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        $item
    )*};
}

replies! {
    /// A datacenter site.
    pub struct Location {
        /// Its identifier.
        pub id: LocationId,
        /// Such as `ANX04`.
        pub code: String,
        /// Its name.
        pub name: String,
        /// The country's code.
        pub country: String,
        /// The country's name.
        pub country_name: String,
        /// Its latitude.
        #[serde(rename = "lat", deserialize_with = "number")]
        pub latitude: Option<f64>,
        /// Its longitude.
        #[serde(rename = "lon", deserialize_with = "number")]
        pub longitude: Option<f64>,
    }

    /// A VLAN. A list has only its identifier, name and description.
    pub struct Vlan {
        /// Its identifier.
        #[serde(rename = "identifier")]
        pub id: VlanId,
        /// Its name.
        pub name: String,
        /// The customer's description.
        #[serde(rename = "description_customer")]
        pub description: String,
        /// Such as `Pending`, `Active` or `Marked for deletion`.
        pub status: String,
        /// Whether VMs can be provisioned in it.
        pub vm_provisioning: bool,
        /// Where it is.
        pub locations: Vec<VlanLocation>,
    }

    /// A location of a VLAN.
    pub struct VlanLocation {
        /// Its identifier.
        #[serde(rename = "identifier")]
        pub id: LocationId,
        /// Its name.
        pub name: String,
    }

    /// A class of disk.
    pub struct DiskType {
        /// Such as `ENT2`.
        pub id: String,
        /// Such as `SSD`.
        pub storage_type: String,
        /// Its bandwidth, in the Engine's unit.
        pub bandwidth: u32,
        /// Its operations per second.
        pub iops: u32,
        /// Its latency, in the Engine's unit.
        pub latency: u32,
    }

    /// An operating system image. Old builds are removed regularly, and their identifiers with them.
    pub struct Template {
        /// Its identifier.
        pub id: TemplateId,
        /// Such as `Flatcar Linux Stable`.
        pub name: String,
        /// Such as `b10`.
        pub build: String,
    }

    /// An IP address in the Engine's address management.
    pub struct Address {
        /// Its identifier.
        #[serde(rename = "identifier")]
        pub id: AddressId,
        /// The address.
        #[serde(rename = "name", deserialize_with = "address")]
        pub ip: Option<IpAddr>,
        /// Whether it is in use.
        pub status: AddressStatus,
        /// Its VLAN.
        pub vlan: VlanId,
        /// Its prefix.
        pub prefix: PrefixId,
        /// Its reverse DNS name.
        pub rdns_name: String,
    }

    /// A task that builds or deletes a VM.
    pub struct Task {
        /// Its identifier.
        #[serde(rename = "identifier")]
        pub id: TaskId,
        /// Whether it has yet to start.
        pub queued: bool,
        /// How far it is, in per cent.
        pub progress: u32,
        /// The VM, which is empty until the task is done.
        #[serde(rename = "vm_identifier")]
        pub vm: VmId,
        /// Errors so far. A task that succeeded on a second try still lists those of the first.
        pub errors: Vec<String>,
        status: Value,
    }

    /// A VM in detail. A new one is powered off and has no disks or NICs yet.
    pub struct VmInfo {
        /// Its identifier.
        #[serde(rename = "identifier")]
        pub id: VmId,
        /// `<customer number>-<hostname>`.
        pub name: String,
        /// The name that the customer gave it in the Engine.
        pub custom_name: String,
        /// Whether it is powered on.
        #[serde(rename = "status")]
        pub power: PowerState,
        /// Its memory.
        #[serde(rename = "ram")]
        pub memory_mib: u32,
        /// Its processors.
        #[serde(rename = "cpu")]
        pub cpus: u32,
        /// Its template, which may be empty even if it had one.
        #[serde(rename = "template_id")]
        pub template: TemplateId,
        /// Its location.
        #[serde(rename = "location_identifier")]
        pub location: LocationId,
        /// Its disks.
        #[serde(rename = "disk_info")]
        pub disks: Vec<DiskInfo>,
        /// Its network interfaces.
        #[serde(rename = "network")]
        pub nics: Vec<NicInfo>,
    }

    /// A disk of a VM.
    pub struct DiskInfo {
        /// Its size, which can be fractional.
        #[serde(rename = "disk_gb")]
        pub size_gb: f64,
        /// Such as `ENT6`.
        pub disk_type: String,
    }

    /// A network interface of a VM. Addresses are read from the running guest, so they arrive late.
    pub struct NicInfo {
        /// Its VLAN.
        pub vlan: VlanId,
        /// Its IPv4 addresses.
        #[serde(deserialize_with = "addresses")]
        pub ips_v4: Vec<IpAddr>,
        /// Its IPv6 addresses.
        #[serde(deserialize_with = "addresses")]
        pub ips_v6: Vec<IpAddr>,
        /// Its hardware address.
        pub mac_address: String,
    }

    /// A VM as a search finds it.
    pub struct VmSummary {
        /// Its identifier.
        #[serde(rename = "identifier")]
        pub id: VmId,
        /// `<customer number>-<hostname>`.
        pub name: String,
        /// Such as `ANX04`.
        pub location_code: String,
        /// Its first IPv4 address.
        #[serde(deserialize_with = "address")]
        pub ip_v4_primary: Option<IpAddr>,
        /// Its first IPv6 address.
        #[serde(deserialize_with = "address")]
        pub ip_v6_primary: Option<IpAddr>,
        /// Its tags.
        #[serde(deserialize_with = "comma_separated")]
        pub tags: Vec<String>,
    }

    /// A change of power state.
    pub struct PowerTask {
        /// The task.
        #[serde(rename = "task_id")]
        pub id: TaskId,
        /// How far it is, in per cent.
        pub progress: u32,
        /// What went wrong, if anything.
        pub error: String,
    }
}

/// An address that is free, or that was just reserved.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct PoolAddress {
    /// Its identifier.
    #[serde(default, rename = "identifier")]
    pub id: AddressId,
    /// The address.
    #[serde(rename = "text")]
    pub ip: IpAddr,
    /// Its prefix.
    #[serde(default)]
    pub prefix: PrefixId,
}

/// Whether an [`Address`] is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum AddressStatus {
    /// Nothing uses it.
    Inactive,
    /// It is reserved.
    #[serde(rename = "In progress")]
    Reserved,
    /// It is in use.
    Active,
    /// It is being deleted.
    #[serde(rename = "Marked for deletion")]
    MarkedForDeletion,
    /// A status that this client does not know.
    #[default]
    #[serde(other)]
    Unknown,
}

/// Whether a VM is powered on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum PowerState {
    /// It is.
    #[serde(rename = "poweredOn", alias = "VM_POWER_STATE_POWERED_ON")]
    On,
    /// It is not.
    #[serde(rename = "poweredOff", alias = "VM_POWER_STATE_POWERED_OFF")]
    Off,
    /// A state that this client does not know.
    #[default]
    #[serde(other)]
    Unknown,
}

/// Where a [`Task`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// It is queued or under way.
    Running,
    /// It succeeded.
    Done,
    /// It failed.
    Failed,
    /// Someone cancelled it.
    Cancelled,
}

impl Task {
    /// A status that the Engine gives decides. Without one, errors mean failure, and full progress with
    /// a VM means success.
    pub fn state(&self) -> TaskState {
        // The Engine writes the status as a number or as a string.
        let status = self.status.as_str().and_then(|text| text.parse().ok()).or(self.status.as_i64());
        match status {
            Some(1) => TaskState::Done,
            Some(2) => TaskState::Running,
            Some(-1) => TaskState::Failed,
            Some(3) => TaskState::Cancelled,
            _ if !self.errors.is_empty() && self.errors != [HARMLESS_ERROR] => TaskState::Failed,
            _ if self.progress >= 100 && !self.vm.is_empty() => TaskState::Done,
            _ => TaskState::Running,
        }
    }

    pub(crate) fn failure(&self, id: &TaskId) -> Error {
        let verb = if self.state() == TaskState::Cancelled { "was cancelled" } else { "failed" };
        let cause =
            if self.errors.is_empty() { "the Engine gives no reason".into() } else { self.errors.join("; ") };
        Error::new(ErrorKind::Failed, format!("task {id} {verb}: {cause}"))
    }
}

impl NicInfo {
    /// Its addresses of both families.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.ips_v4.iter().chain(&self.ips_v6).copied()
    }
}

/// A guest may report a zone or a prefix length after the address.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.split(['%', '/']).next()?.parse().ok()
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<IpAddr>, D::Error> {
    Ok(parse_address(&String::deserialize(deserializer)?))
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpAddr>, D::Error> {
    Ok(Vec::<String>::deserialize(deserializer)?.iter().filter_map(|text| parse_address(text)).collect())
}

fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    Ok(value.as_str().and_then(|text| text.parse().ok()).or(value.as_f64()))
}

fn comma_separated<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let tags = Value::deserialize(deserializer)?;
    Ok(tags.as_str().unwrap_or_default().split(',').filter(|tag| !tag.is_empty()).map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_decides_and_else_errors_and_progress_do() {
        for (reply, expected) in [
            (json!({"status": "1", "errors": ["retried"]}), TaskState::Done),
            (json!({"status": 2, "progress": 100, "vm_identifier": "vm"}), TaskState::Running),
            (json!({"status": "-1"}), TaskState::Failed),
            (json!({"status": 3}), TaskState::Cancelled),
            (json!({"errors": ["no room"], "progress": 100, "vm_identifier": "vm"}), TaskState::Failed),
            (json!({"progress": 100, "vm_identifier": "vm"}), TaskState::Done),
            (json!({"progress": 100}), TaskState::Running),
        ] {
            assert_eq!(Task::deserialize(&reply).unwrap().state(), expected, "{reply}");
        }
    }
}
