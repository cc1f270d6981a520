//! Reads a Machine's settings as Go does: keys in any case, and null, `""` and 0 for "not set".

use std::net::IpAddr;

use kkp_core::__private::error::Violations;
use kkp_core::__private::model::{member, to_json};
use kkp_core::{Machine, Result};
use kkp_credentials::config_var::ConfigVarString;
use kube::ResourceExt;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;

use super::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};

pub(crate) const PATH: &str = "spec.providerSpec.value.cloudProviderSpec";

const SHARED_KEYS: &str = "cloudProvider cloudProviderSpec operatingSystem operatingSystemSpec sshPublicKeys network overwriteCloudConfig caPublicKey";
const OWN_KEYS: &str = "token locationID templateID template templateBuild cpus cpuPerformanceType memory diskSize disks vlanID networks";
const FORK_KEYS: [&str; 4] = ["bandwidthLimit", "availability_zone", "diskPerformanceType", "name"];

/// A place in the Machine.
struct Node<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Node<'a> {
    fn root(value: &'a Value) -> Self {
        Self { value, path: "spec.providerSpec.value".into() }
    }

    fn at(&self, key: &str) -> Self {
        Self { value: member(self.value, key), path: format!("{}.{key}", self.path) }
    }

    fn expect(&self, fits: bool, expected: &str, found: &mut Violations) {
        if !fits && !self.value.is_null() {
            found.invalid(&self.path, format!("must be {expected}"));
        }
    }

    /// Refuses an object's other keys, as today's machine-controller does.
    fn only(self, known: &str, found: &mut Violations) -> Self {
        self.expect(self.value.is_object(), "an object", found);
        for key in self.value.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let distance = |known: &str| strsim::osa_distance(&known.to_lowercase(), &key.to_lowercase());
            let hint = match known.split(' ').map(|known| (distance(known), known)).min() {
                Some((0, _)) => continue,
                _ if FORK_KEYS.contains(&key.as_str()) => {
                    "; only Anexia's fork of machine-controller has it".into()
                }
                Some((..=2, nearest)) => format!("; did you mean {nearest}?"),
                _ => format!("; the keys here are {}", known.replace(' ', ", ")),
            };
            found.unsupported(format!("{}.{key}", self.path), format!("is not a known key{hint}"));
        }
        self
    }

    fn items(&self, found: &mut Violations) -> Vec<Self> {
        self.expect(self.value.is_array(), "a list", found);
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path) }).collect()
    }

    fn text(&self, found: &mut Violations) -> &'a str {
        self.expect(self.value.is_string(), "a string", found);
        self.value.as_str().unwrap_or_default()
    }

    fn size(&self, found: &mut Violations) -> u32 {
        let size = u32::deserialize(self.value).unwrap_or_default();
        if found.require(&self.path, !self.value.is_null()) {
            self.expect(size > 0, "a whole number above zero", found);
        }
        size
    }

    fn var(&self, found: &mut Violations) -> ConfigVarString {
        ConfigVarString::deserialize(self.value)
            .map_err(|error| found.invalid(&self.path, error.to_string()))
            .unwrap_or_default()
    }

    fn required_var(&self, found: &mut Violations) -> ConfigVarString {
        let (before, var) = (found.0.len(), self.var(found));
        found.require(&self.path, is_set(&var) || found.0.len() > before);
        var
    }
}

pub(crate) fn is_set(var: &ConfigVarString) -> bool {
    !var.value.expose_secret().is_empty() || var.secret_key_ref.is_some() || var.config_map_key_ref.is_some()
}

pub(crate) fn subject(machine: &Machine) -> String {
    format!("Machine {}/{}", machine.namespace().unwrap_or_default(), machine.name_any())
}

/// The token alone, so that no other fault of the spec can block a deletion.
pub(crate) fn token(machine: &Machine) -> Result<ConfigVarString> {
    let (value, mut found) = (to_json(&machine.spec.provider_spec.value), Violations::default());
    let token = Node::root(&value).at("cloudProviderSpec").at("token").var(&mut found);
    found.finish(subject(machine)).map(|()| token)
}

/// The spec is meaningful only if there are no violations.
pub(crate) fn parse(machine: &Machine) -> (AnexiaSpec, Violations) {
    let (value, mut violations) = (to_json(&machine.spec.provider_spec.value), Violations::default());
    let found = &mut violations;
    let shared = Node::root(&value).only(SHARED_KEYS, found);
    let utility = shared.at("operatingSystemSpec").at("provisioningUtility");
    let fixed = [(shared.at("cloudProvider"), "anexia"), (shared.at("operatingSystem"), "flatcar")];
    for (node, only) in fixed.into_iter().chain((!utility.value.is_null()).then_some((utility, "cloud-init")))
    {
        if *node.value != only {
            found.unsupported(node.path, format!("must be {only}"));
        }
    }
    let own = shared.at("cloudProviderSpec").only(OWN_KEYS, found);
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
    (spec, violations)
}

fn disks(own: &Node<'_>, found: &mut Violations) -> Vec<DiskSpec> {
    let (listed, single) = (own.at("disks").items(found), own.at("diskSize"));
    match (listed.is_empty(), single.value.is_null() || *single.value == 0) {
        (true, false) => return vec![DiskSpec::new(single.size(found))],
        (true, true) => found.required(own.at("disks").path, "it or diskSize is required"),
        (false, false) => found.forbidden(single.path, "may not be set together with disks"),
        (false, true) => {}
    }
    let disk = |disk: Node<'_>| {
        let disk = disk.only("size performanceType", found);
        DiskSpec {
            size_gb: disk.at("size").size(found),
            performance_type: disk.at("performanceType").var(found),
        }
    };
    listed.into_iter().map(disk).collect()
}

fn networks(own: &Node<'_>, found: &mut Violations) -> Vec<NetworkSpec> {
    let (listed, single) = (own.at("networks").items(found), own.at("vlanID").var(found));
    match (listed.is_empty(), is_set(&single)) {
        (true, true) => return vec![NetworkSpec::new(single)],
        (true, false) => found.required(own.at("networks").path, "it or vlanID is required"),
        (false, true) => found.forbidden(own.at("vlanID").path, "may not be set together with networks"),
        (false, false) => {}
    }
    let network = |network: Node<'_>| {
        let network = network.only("vlan prefixes", found);
        let prefixes = network.at("prefixes").items(found).iter().map(|prefix| prefix.var(found)).collect();
        NetworkSpec { vlan: network.at("vlan").required_var(found), prefixes }
    };
    let networks: Vec<_> = listed.into_iter().map(network).collect();
    if !networks.is_empty() && networks.iter().all(|network| network.prefixes.is_empty()) {
        found.required(own.at("networks").path, "needs at least one prefix; \"\" stands for any");
    }
    networks
}

fn dns_servers(shared: &Node<'_>, found: &mut Violations) -> Vec<Option<IpAddr>> {
    let dns = shared.at("network").only("cidr gateway dns ipFamily", found).at("dns").only("servers", found);
    let servers = dns.at("servers").items(found);
    let server = |server: Node<'_>| {
        let text = server.text(found).trim();
        let address = text.parse().ok();
        server.expect(text.is_empty() || address.is_some(), "an IP address", found);
        address
    };
    servers.into_iter().map(server).collect()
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
