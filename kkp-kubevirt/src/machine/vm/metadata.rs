//! The labels and annotations of a VM.

use std::collections::BTreeMap;

use kkp_core::Machine;
use kube::ResourceExt;

use super::surroundings::Surroundings;
use crate::machine::spec::settings::KubevirtSpec;
use crate::machine::spec::vars::text;

/// Tells whose VM it is, where clusters share a namespace.
pub(crate) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub(crate) const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub(super) const DEPLOYMENT_LABEL: &str = "md";
/// It can hold an inline kubeconfig.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

type Map = BTreeMap<String, String>;

fn owned<const N: usize>(entries: [(&str, &str); N]) -> Map {
    entries.map(|(key, value)| (key.into(), value.into())).into()
}

pub(crate) fn topology_labels(spec: &KubevirtSpec, surroundings: &Surroundings) -> Map {
    let mut location = owned([(REGION_LABEL, &spec.region), (ZONE_LABEL, &spec.zone)]);
    location.retain(|_, value| !value.is_empty());
    surroundings.topology.clone().into_iter().chain(location).collect()
}

/// The Machine's own labels cannot override those that say whose VM it is.
pub(super) fn labels(machine: &Machine, spec: &KubevirtSpec, surroundings: &Surroundings) -> Map {
    let mut labels = topology_labels(spec, surroundings);
    labels.extend(machine.labels().clone());
    labels.extend(surroundings.machine_deployment.clone().map(|name| (DEPLOYMENT_LABEL.into(), name)));
    labels.extend(owned([
        ("kubevirt.io/vm", &machine.name_any()),
        (CLUSTER_LABEL, text(&spec.cluster_name)),
        ("kubermatic.k8c.io/cluster-id", text(&spec.cluster_name)),
        ("kubermatic.k8c.io/project-id", text(&spec.project_id)),
        ("cluster.x-k8s.io/role", "worker"),
    ]));
    labels
}

pub(super) struct Annotations {
    pub(super) template: Map,
    pub(super) boot_disk: Map,
}

/// `ignition` is Flatcar's user data.
pub(super) fn annotations(machine: &Machine, spec: &KubevirtSpec, ignition: Option<&str>) -> Annotations {
    let mut template = owned([
        ("kubevirt.io/allow-pod-bridge-network-live-migration", "true"),
        ("ovn.kubernetes.io/allow_live_migration", "true"),
    ]);
    if let Some(ignition) = ignition {
        // Without the second, KubeVirt loses the first.
        template.extend(owned([
            ("kubevirt.io/ignitiondata", ignition),
            ("kubevirt.io/placePCIDevicesOnRootComplex", "true"),
        ]));
    }
    if !spec.subnet.is_empty() {
        template.insert("ovn.kubernetes.io/logical_switch".into(), spec.subnet.clone());
    }
    let inherited = machine.annotations().clone().into_iter().filter(|(key, _)| key != LAST_APPLIED);
    let (boot_disk, others): (Map, Map) = inherited.partition(|(key, _)| key.starts_with("cdi.kubevirt.io"));
    template.extend(others);
    Annotations { template, boot_disk }
}
