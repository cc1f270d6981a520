//! Reads a Machine's settings as Go does: keys in any case, and null, `""` and 0 for "not set".

use std::net::IpAddr;

use kkp_core::__private::error::Violations;
use kkp_core::__private::model::to_json;
use kkp_core::{Machine, Result, ViolationKind};
use kkp_credentials::__private::{Node, SHARED_KEYS, is_set};
use kkp_credentials::config_var::ConfigVarString;
use kube::ResourceExt;

use super::settings::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};

pub(crate) const PATH: &str = "spec.providerSpec.value.cloudProviderSpec";

/// The keys that only Anexia's fork of machine-controller has.
const FORK_KEYS: [&str; 4] = ["bandwidthLimit", "availability_zone", "diskPerformanceType", "name"];
/// The keys of `cloudProviderSpec`, which are Anexia's own.
const OWN_KEYS: &[&str] = &[
    "token",
    "locationID",
    "templateID",
    "template",
    "templateBuild",
    "cpus",
    "cpuPerformanceType",
    "memory",
    "diskSize",
    "disks",
    "vlanID",
    "networks",
];

impl AnexiaSpec {
    /// Reads and checks a Machine's settings without any request. The error lists every fault.
    pub fn from_machine(machine: &Machine) -> Result<Self> {
        let (spec, found) = parse(machine);
        found.finish(subject(machine)).map(|()| spec)
    }
}

/// How messages name the Machine.
pub(crate) fn subject(machine: &Machine) -> String {
    format!("Machine {}/{}", machine.namespace().unwrap_or_default(), machine.name_any())
}

/// The token alone, so that no other fault of the spec can block a deletion.
pub(crate) fn token(machine: &Machine) -> Result<ConfigVarString> {
    let value = to_json(&machine.spec.provider_spec.value);
    let mut found = Violations::default();
    let token = Node::root(&value).at("cloudProviderSpec").at("token").var(&mut found);
    found.finish(subject(machine)).map(|()| token)
}

/// The spec is meaningful only if there are no violations.
pub(crate) fn parse(machine: &Machine) -> (AnexiaSpec, Violations) {
    let value = to_json(&machine.spec.provider_spec.value);
    let mut violations = Violations::default();
    let found = &mut violations;
    let shared = Node::root(&value).with_only_keys(SHARED_KEYS, found);
    check_platform(&shared, found);
    let own = shared.at("cloudProviderSpec").with_only_keys(OWN_KEYS, found);
    let [id, name, build] = ["templateID", "template", "templateBuild"].map(|key| own.at(key).var(found));
    if !is_set(&id) && !is_set(&name) {
        found.required(own.at("templateID").path, "it or template is required");
    }
    let spec = AnexiaSpec {
        token: own.at("token").var(found),
        location: own.at("locationID").required_var(found),
        template: TemplateSpec { id, name, build },
        cpus: own.at("cpus").size(found),
        cpu_performance_type: own.at("cpuPerformanceType").text(found).into(),
        memory_mib: own.at("memory").size(found),
        disks: disks(&own, found),
        networks: networks(&own, found),
        dns_servers: dns_servers(&shared, found),
        ssh_public_keys: ssh_keys(&shared, found),
    };
    for fault in &mut violations.0 {
        let key = fault.path.rsplit('.').next().unwrap_or_default();
        if fault.kind == ViolationKind::Unsupported && FORK_KEYS.contains(&key) {
            fault.message = "is not a known key; only Anexia's fork of machine-controller has it".into();
        }
    }
    (spec, violations)
}

/// Anexia Machines run Flatcar, set up by cloud-init.
fn check_platform(shared: &Node<'_>, found: &mut Violations) {
    require_exactly(shared.at("cloudProvider"), "anexia", found);
    require_exactly(shared.at("operatingSystem"), "flatcar", found);
    let utility = shared.at("operatingSystemSpec").at("provisioningUtility");
    if !utility.value.is_null() {
        require_exactly(utility, "cloud-init", found);
    }
}

fn require_exactly(node: Node<'_>, supported: &str, found: &mut Violations) {
    if *node.value != supported {
        found.unsupported(node.path, format!("must be {supported}"));
    }
}

/// Either the list `disks` or the deprecated `diskSize`.
fn disks(own: &Node<'_>, found: &mut Violations) -> Vec<DiskSpec> {
    let listed = own.at("disks").items(found);
    let disk_size = own.at("diskSize");
    let has_disk_size = !disk_size.value.is_null() && *disk_size.value != 0;
    if listed.is_empty() {
        if has_disk_size {
            return vec![DiskSpec::new(disk_size.size(found))];
        }
        found.required(own.at("disks").path, "it or diskSize is required");
    } else if has_disk_size {
        found.forbidden(disk_size.path, "may not be set together with disks");
    }
    let mut disks = Vec::new();
    for disk in listed {
        let disk = disk.with_only_keys(&["size", "performanceType"], found);
        let size_gb = disk.at("size").size(found);
        let performance_type = disk.at("performanceType").var(found);
        disks.push(DiskSpec { size_gb, performance_type });
    }
    disks
}

/// Either the list `networks` or the deprecated `vlanID`.
fn networks(own: &Node<'_>, found: &mut Violations) -> Vec<NetworkSpec> {
    let listed = own.at("networks").items(found);
    let vlan_id = own.at("vlanID").var(found);
    if listed.is_empty() {
        if is_set(&vlan_id) {
            return vec![NetworkSpec::new(vlan_id)];
        }
        found.required(own.at("networks").path, "it or vlanID is required");
    } else if is_set(&vlan_id) {
        found.forbidden(own.at("vlanID").path, "may not be set together with networks");
    }
    let mut networks = Vec::new();
    for network in listed {
        let network = network.with_only_keys(&["vlan", "prefixes"], found);
        let mut prefixes = Vec::new();
        for prefix in network.at("prefixes").items(found) {
            prefixes.push(prefix.var(found));
        }
        networks.push(NetworkSpec { vlan: network.at("vlan").required_var(found), prefixes });
    }
    if !networks.is_empty() && networks.iter().all(|network| network.prefixes.is_empty()) {
        found.required(own.at("networks").path, "needs at least one prefix; \"\" stands for any");
    }
    networks
}

fn dns_servers(shared: &Node<'_>, found: &mut Violations) -> Vec<Option<IpAddr>> {
    let network = shared.at("network").with_only_keys(&["cidr", "gateway", "dns", "ipFamily"], found);
    let dns = network.at("dns").with_only_keys(&["servers"], found);
    let mut servers = Vec::new();
    for server in dns.at("servers").items(found) {
        let text = server.text(found).trim();
        let address = text.parse().ok();
        server.expect(text.is_empty() || address.is_some(), "an IP address", found);
        servers.push(address);
    }
    servers
}

fn ssh_keys(shared: &Node<'_>, found: &mut Violations) -> Vec<String> {
    let mut keys = Vec::new();
    for node in shared.at("sshPublicKeys").items(found) {
        let lines = node.text(found).trim_start_matches('\u{feff}').lines().map(str::trim);
        for key in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            node.expect(
                key.parse::<ssh_key::authorized_keys::Entry>().is_ok(),
                "a public key in OpenSSH's format",
                found,
            );
            keys.push(key.into());
        }
    }
    keys
}
