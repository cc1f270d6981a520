//! Reads a Machine's settings as Go does: keys in any case, and null or `""` for "not set".

use k8s_openapi::api::core::v1::PodDNSConfig;
use kkp_core::__private::error::Violations;
use kkp_core::__private::model::to_json;
use kkp_core::{Machine, Result};
use kkp_credentials::__private::{Node, SHARED_KEYS};
use kkp_credentials::config_var::{ConfigVarBool, ConfigVarString};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::check::check;
use super::settings::{
    Disk, EvictionStrategy, KubevirtSpec, Matcher, NodeAffinity, OperatingSystem, PrimaryDisk,
    SpreadConstraint,
};

const OWN_KEYS: &[&str] =
    &["auth", "clusterName", "projectID", "virtualMachine", "affinity", "topologySpreadConstraints"];
const VM_KEYS: &[&str] = &[
    "instancetype",
    "preference",
    "flavor",
    "template",
    "dnsPolicy",
    "dnsConfig",
    "evictionStrategy",
    "enableNetworkMultiQueue",
    "location",
    "providerNetwork",
];
const DISK_KEYS: &[&str] = &["size", "storageClassName", "storageAccessType"];
const IMAGE_KEYS: &[&str] = &[
    "storageTarget",
    "osImage",
    "source",
    "pullMethod",
    "dataVolumeSecretRef",
    "extraHeaders",
    "extraHeadersSecretRef",
];
const MATCHER_KEYS: [&str; 5] =
    ["name", "kind", "revisionName", "inferFromVolume", "inferFromVolumeFailurePolicy"];

impl KubevirtSpec {
    /// Reads and checks a Machine's settings without any request. The error lists every fault.
    pub fn from_machine(machine: &Machine) -> Result<Self> {
        let (spec, mut found) = parse(machine);
        check(&spec, &mut found);
        found.finish(subject(machine)).map(|()| spec)
    }
}

/// How messages name the Machine.
pub(crate) fn subject(machine: &Machine) -> String {
    format!("Machine {}/{}", machine.namespace().unwrap_or_default(), machine.name_any())
}

/// The kubeconfig alone, so that no other fault of the spec can block a deletion.
pub(crate) fn kubeconfig(machine: &Machine) -> Result<ConfigVarString> {
    one_var(machine, &["auth", "kubeconfig"])
}

pub(crate) fn cluster_name(machine: &Machine) -> Result<ConfigVarString> {
    one_var(machine, &["clusterName"])
}

fn one_var(machine: &Machine, keys: &[&str]) -> Result<ConfigVarString> {
    let value = to_json(&machine.spec.provider_spec.value);
    let mut found = Violations::default();
    let var = keys
        .iter()
        .fold(Node::root(&value).at("cloudProviderSpec"), |node, key| node.at(key))
        .var(&mut found);
    found.finish(subject(machine)).map(|()| var)
}

/// It finds faults of shape only.
pub(crate) fn parse(machine: &Machine) -> (KubevirtSpec, Violations) {
    let value = to_json(&machine.spec.provider_spec.value);
    let mut violations = Violations::default();
    let found = &mut violations;

    let shared = Node::root(&value).with_only_keys(SHARED_KEYS, found);
    let own = shared.at("cloudProviderSpec").with_only_keys(OWN_KEYS, found);
    let vm = own.at("virtualMachine").with_only_keys(VM_KEYS, found);
    let template = vm
        .at("template")
        .with_only_keys(&["cpus", "vcpus", "memory", "primaryDisk", "secondaryDisks"], found);
    let location = vm.at("location").with_only_keys(&["region", "zone"], found);
    let affinity = own
        .at("affinity")
        .with_only_keys(&["nodeAffinityPreset", "podAffinityPreset", "podAntiAffinityPreset"], found);
    drop(vm.at("flavor").with_only_keys(&["name", "profile"], found));
    let secondary_disks = template.at("secondaryDisks").items(found);
    let constraints = own.at("topologySpreadConstraints").items(found);
    let spec = KubevirtSpec {
        kubeconfig: own.at("auth").with_only_keys(&["kubeconfig"], found).at("kubeconfig").var(found),
        cluster_name: own.at("clusterName").var(found),
        project_id: own.at("projectID").var(found),
        operating_system: operating_system(&shared, found),
        instancetype: matcher(vm.at("instancetype"), found),
        cores: cores(&template.at("vcpus").with_only_keys(&["cores"], found).at("cores"), found),
        cpus: template.at("cpus").var(found),
        memory: template.at("memory").var(found),
        preference: matcher(vm.at("preference"), found),
        primary_disk: primary_disk(template.at("primaryDisk"), found),
        secondary_disks: secondary_disks
            .into_iter()
            .map(|node| disk(&node.with_only_keys(DISK_KEYS, found), found))
            .collect(),
        dns_policy: vm.at("dnsPolicy").var(found),
        dns_config: dns_config(vm.at("dnsConfig"), found),
        eviction_strategy: eviction_strategy(&vm.at("evictionStrategy"), found),
        network_multi_queue: flag(&vm.at("enableNetworkMultiQueue"), found),
        region: location.at("region").text(found).into(),
        zone: location.at("zone").text(found).into(),
        subnet: subnet(vm.at("providerNetwork"), found),
        node_affinity: node_affinity(affinity.at("nodeAffinityPreset"), found),
        spread_constraints: constraints.into_iter().map(|node| spread_constraint(node, found)).collect(),
    };
    (spec, violations)
}

fn operating_system(shared: &Node, found: &mut Violations) -> OperatingSystem {
    let provider = shared.at("cloudProvider");
    if provider.value != "kubevirt" {
        found.unsupported(provider.path, "must be kubevirt");
    }
    let details = shared.at("operatingSystemSpec");
    found.require(details.path, !details.value.is_null());
    let name = shared.at("operatingSystem");
    match name.value.as_str() {
        Some("ubuntu") => OperatingSystem::Ubuntu,
        Some("rhel") => OperatingSystem::Rhel,
        Some("rockylinux") => OperatingSystem::RockyLinux,
        Some("flatcar") => OperatingSystem::Flatcar,
        _ => {
            found.unsupported(name.path, "must be ubuntu, rhel, rockylinux or flatcar");
            OperatingSystem::default()
        }
    }
}

fn matcher(node: Node, found: &mut Violations) -> Option<Matcher> {
    let node = node.with_only_keys(&MATCHER_KEYS, found);
    let [name, kind, revision_name, infer_from_volume, infer_from_volume_failure_policy] =
        MATCHER_KEYS.map(|key| node.at(key).text(found).to_owned());
    let matcher = Matcher { name, kind, revision_name, infer_from_volume, infer_from_volume_failure_policy };
    (matcher != Matcher::default()).then_some(matcher)
}

fn cores(node: &Node, found: &mut Violations) -> u32 {
    let cores = u32::deserialize(node.value).ok();
    node.expect(cores.is_some(), "a whole number that is not negative", found);
    cores.unwrap_or_default()
}

fn disk(node: &Node, found: &mut Violations) -> Disk {
    Disk {
        size: node.at("size").var(found),
        storage_class: node.at("storageClassName").var(found),
        access_mode: node.at("storageAccessType").var(found),
    }
}

fn primary_disk(node: Node, found: &mut Violations) -> PrimaryDisk {
    let node = node.with_only_keys(&[DISK_KEYS, IMAGE_KEYS].concat(), found);
    PrimaryDisk {
        disk: disk(&node, found),
        image: node.at("osImage").var(found),
        source: node.at("source").var(found),
        storage_target: node.at("storageTarget").var(found),
        pull_method: node.at("pullMethod").var(found),
        credentials_secret: node.at("dataVolumeSecretRef").var(found),
        extra_headers: texts(&node.at("extraHeaders"), found),
        extra_headers_secret: node.at("extraHeadersSecretRef").var(found),
    }
}

fn texts(list: &Node, found: &mut Violations) -> Vec<String> {
    list.items(found).iter().map(|item| item.text(found).into()).collect()
}

fn dns_config(node: Node, found: &mut Violations) -> Option<PodDNSConfig> {
    let node = node.with_only_keys(&["nameservers", "searches", "options"], found);
    let mut options = Vec::new();
    for option in node.at("options").items(found) {
        let option = option.with_only_keys(&["name", "value"], found);
        let value = option.at("value");
        options.push(json!({"name": option.at("name").text(found), "value": value.value.is_string().then(|| value.text(found))}));
        value.expect(value.value.is_string(), "a string", found);
    }
    let lists = [
        ("nameservers", json!(texts(&node.at("nameservers"), found))),
        ("searches", json!(texts(&node.at("searches"), found))),
        ("options", json!(options)),
    ];
    let config: Value = lists.into_iter().filter(|(_, list)| *list != json!([])).collect();
    node.value.is_object().then(|| PodDNSConfig::deserialize(config).unwrap_or_default())
}

fn eviction_strategy(node: &Node, found: &mut Violations) -> EvictionStrategy {
    match node.text(found) {
        "LiveMigrate" => EvictionStrategy::LiveMigrate,
        other => {
            node.expect(["", "External"].contains(&other), "External or LiveMigrate", found);
            EvictionStrategy::External
        }
    }
}

fn flag(node: &Node, found: &mut Violations) -> ConfigVarBool {
    if node.value == "" {
        return ConfigVarBool::default();
    }
    ConfigVarBool::deserialize(node.value)
        .map_err(|error| found.invalid(&node.path, error.to_string()))
        .unwrap_or_default()
}

fn subnet(network: Node, found: &mut Violations) -> String {
    let vpc =
        network.with_only_keys(&["name", "vpc"], found).at("vpc").with_only_keys(&["name", "subnet"], found);
    vpc.at("subnet").with_only_keys(&["name"], found).at("name").text(found).into()
}

fn node_affinity(node: Node, found: &mut Violations) -> NodeAffinity {
    let node = node.with_only_keys(&["type", "key", "values"], found);
    NodeAffinity {
        kind: node.at("type").var(found),
        key: node.at("key").var(found),
        values: node.at("values").items(found).iter().map(|value| value.var(found)).collect(),
    }
}

fn spread_constraint(node: Node, found: &mut Violations) -> SpreadConstraint {
    let node = node.with_only_keys(&["maxSkew", "topologyKey", "whenUnsatisfiable"], found);
    SpreadConstraint {
        max_skew: node.at("maxSkew").var(found),
        topology_key: node.at("topologyKey").var(found),
        when_unsatisfiable: node.at("whenUnsatisfiable").var(found),
    }
}
