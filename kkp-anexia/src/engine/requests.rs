//! What is sent to the Engine. An option that is not set is left out.

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::__private::error::Violations;
use kkp_core::Result;
use kkp_core::machine::UserData;
use serde_json::{Value, json};

use super::ids::{LocationId, PrefixId, TemplateId, VlanId};
use super::transport::drop_nulls;

/// A request for addresses.
#[derive(Clone, Debug)]
pub struct ReserveRequest {
    location: LocationId,
    pub(super) vlan: VlanId,
    count: u32,
    prefix: Option<PrefixId>,
    version: Option<IpVersion>,
    period: Option<Duration>,
}

/// A family of IP addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IpVersion {
    /// IPv4.
    V4 = 4,
    /// IPv6.
    V6 = 6,
}

impl ReserveRequest {
    /// One address from any prefix of a VLAN.
    pub fn new(location: impl Into<LocationId>, vlan: impl Into<VlanId>) -> Self {
        Self {
            location: location.into(),
            vlan: vlan.into(),
            count: 1,
            prefix: None,
            version: None,
            period: None,
        }
    }

    /// Asks for this many.
    #[must_use]
    pub fn with_count(mut self, count: u32) -> Self {
        self.count = count;
        self
    }

    /// Takes them from this prefix. An empty one means any.
    #[must_use]
    pub fn with_prefix(mut self, prefix: impl Into<PrefixId>) -> Self {
        self.prefix = Some(prefix.into()).filter(|prefix| !prefix.is_empty());
        self
    }

    /// Takes them from this family.
    #[must_use]
    pub fn with_ip_version(mut self, version: IpVersion) -> Self {
        self.version = Some(version);
        self
    }

    /// Sets how long the reservation lasts if no VM takes it up. The Engine's default is 30 minutes.
    #[must_use]
    pub fn with_period(mut self, period: Duration) -> Self {
        self.period = Some(period);
        self
    }

    pub(super) fn body(&self) -> Result<Value> {
        let mut found = Violations::default();
        found.require("location", !self.location.is_empty());
        found.require("vlan", !self.vlan.is_empty());
        found.finish("the reservation")?;
        Ok(drop_nulls(json!({
            "location_identifier": self.location,
            "vlan_identifier": self.vlan,
            "count": self.count,
            "prefix_identifier": self.prefix,
            "ip_version": self.version.map(|version| version as u8),
            "reservation_period": self.period.map(|period| period.as_secs()),
        })))
    }
}

/// A disk to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    size_gb: u32,
    disk_type: String,
}

impl Disk {
    /// A disk of the location's default type.
    pub fn new(size_gb: u32) -> Self {
        Self { size_gb, disk_type: String::new() }
    }

    /// Sets the type, such as `ENT6`.
    #[must_use]
    pub fn with_type(mut self, disk_type: impl Into<String>) -> Self {
        self.disk_type = disk_type.into();
        self
    }
}

/// A network interface to create. It is always `virtio`: a VM with `vmxnet3` stays pending for ever.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic {
    vlan: VlanId,
    addresses: Vec<IpAddr>,
    bandwidth_limit: Option<u32>,
}

impl Nic {
    /// An interface in a VLAN, with addresses that you have reserved.
    pub fn new(vlan: impl Into<VlanId>, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        Self { vlan: vlan.into(), addresses: addresses.into_iter().collect(), bandwidth_limit: None }
    }

    /// Limits it to 100, 1000 or 10000 Mbit/s.
    #[must_use]
    pub fn with_bandwidth_limit(mut self, mbit_per_second: u32) -> Self {
        self.bandwidth_limit = Some(mbit_per_second);
        self
    }

    fn body(&self) -> Value {
        let addresses = if self.addresses.is_empty() { None } else { Some(&self.addresses) };
        json!({
            "nic_type": "virtio",
            "vlan": self.vlan,
            "ips": addresses,
            "bandwidth_limit": self.bandwidth_limit,
        })
    }
}

/// An order for a VM. It never has a password, so it needs an SSH key.
#[derive(Clone, Debug)]
pub struct ProvisionRequest {
    pub(super) location: LocationId,
    pub(super) template: TemplateId,
    pub(super) hostname: String,
    cpus: u32,
    memory_mib: u32,
    disks: Vec<Disk>,
    nics: Vec<Nic>,
    ssh_keys: Vec<String>,
    dns_servers: Vec<Option<IpAddr>>,
    user_data: UserData,
    cpu_performance_type: Option<String>,
    sockets: Option<u32>,
    availability_zone: Option<String>,
    custom_name: Option<String>,
}

impl ProvisionRequest {
    /// A VM with this many processors, this much memory and a boot disk.
    pub fn new(
        location: impl Into<LocationId>,
        template: impl Into<TemplateId>,
        hostname: impl Into<String>,
        cpus: u32,
        memory_mib: u32,
        boot_disk: Disk,
    ) -> Self {
        Self {
            location: location.into(),
            template: template.into(),
            hostname: hostname.into(),
            cpus,
            memory_mib,
            disks: vec![boot_disk],
            nics: Vec::new(),
            ssh_keys: Vec::new(),
            dns_servers: Vec::new(),
            user_data: UserData::default(),
            cpu_performance_type: None,
            sockets: None,
            availability_zone: None,
            custom_name: None,
        }
    }

    /// Adds a further disk.
    #[must_use]
    pub fn with_disk(mut self, disk: Disk) -> Self {
        self.disks.push(disk);
        self
    }

    /// Adds a network interface.
    #[must_use]
    pub fn with_nic(mut self, nic: Nic) -> Self {
        self.nics.push(nic);
        self
    }

    /// Adds a public key in OpenSSH's format.
    #[must_use]
    pub fn with_ssh_key(mut self, key: impl AsRef<str>) -> Self {
        self.ssh_keys.push(key.as_ref().trim().into());
        self
    }

    /// Sets the DNS servers. The Engine has four slots, and `None` leaves one out.
    #[must_use]
    pub fn with_dns_servers(mut self, servers: impl IntoIterator<Item = impl Into<Option<IpAddr>>>) -> Self {
        self.dns_servers = servers.into_iter().take(4).map(Into::into).collect();
        self
    }

    /// Sets what the VM runs at first boot.
    #[must_use]
    pub fn with_user_data(mut self, user_data: UserData) -> Self {
        self.user_data = user_data;
        self
    }

    /// Sets the processor class, such as `performance`. The Engine's default is `standard`.
    #[must_use]
    pub fn with_cpu_performance_type(mut self, class: impl Into<String>) -> Self {
        self.cpu_performance_type = Some(class.into());
        self
    }

    /// Sets the number of processor sockets.
    #[must_use]
    pub fn with_sockets(mut self, sockets: u32) -> Self {
        self.sockets = Some(sockets);
        self
    }

    /// Sets the availability zone.
    #[must_use]
    pub fn with_availability_zone(mut self, zone: impl Into<String>) -> Self {
        self.availability_zone = Some(zone.into());
        self
    }

    /// Sets the name that the Engine's interface shows.
    #[must_use]
    pub fn with_custom_name(mut self, name: impl Into<String>) -> Self {
        self.custom_name = Some(name.into());
        self
    }

    pub(super) fn body(&self) -> Result<Value> {
        let mut found = Violations::default();
        found.require("hostname", !self.hostname.is_empty());
        found.require("an SSH key", self.ssh_keys.iter().any(|key| !key.is_empty()));
        found.require("each interface's VLAN", self.nics.iter().all(|nic| !nic.vlan.is_empty()));
        found.finish("the provision request")?;
        let additional_disks: Vec<_> = self
            .disks
            .iter()
            .skip(1)
            .map(|disk| json!({"gb": disk.size_gb, "type": disk.disk_type}))
            .collect();
        let mut body = json!({
            "hostname": self.hostname,
            "cpus": self.cpus,
            "memory_mb": self.memory_mib,
            "disk_gb": self.disks.first().map(|disk| disk.size_gb),
            "disk_type": self.disks.first().map(|disk| &disk.disk_type),
            "additional_disks": additional_disks,
            "network": self.nics.iter().map(Nic::body).collect::<Value>(),
            "ssh": self.ssh_keys.join("\n"),
            "script": BASE64_STANDARD.encode(self.user_data.expose()),
            "cpu_performance_type": self.cpu_performance_type,
            "sockets": self.sockets,
            "availability_zone": self.availability_zone,
            "custom_name": self.custom_name,
        });
        for (slot, server) in (1..).zip(&self.dns_servers) {
            body[format!("dns{slot}")] = json!(server);
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| *value != "" && *value != json!([]));
        }
        Ok(drop_nulls(body))
    }
}

/// A change of a VM's power state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PowerAction {
    /// Powers it on.
    On,
    /// Asks the guest to reboot.
    Reboot,
    /// Asks the guest to shut down.
    Shutdown,
    /// Resets it.
    HardReboot,
    /// Cuts the power.
    HardShutdown,
}

impl PowerAction {
    pub(super) fn segment(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Reboot => "reboot",
            Self::Shutdown => "shutdown",
            Self::HardReboot => "hard_reboot",
            Self::HardShutdown => "hard_shutdown",
        }
    }
}
