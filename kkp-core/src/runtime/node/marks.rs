//! What a Machine writes to its Node, and the Node to its Machine. Nothing here does I/O.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::seen::{OWNER_LABEL, SeenNode, items};
use crate::model::machine::{Machine, NodeRef};

/// cluster-autoscaler finds the Machine by this annotation.
const MACHINE_ANNOTATION: &str = "cluster.k8s.io/machine";
/// Their kubelets set provider IDs themselves.
const IN_TREE_PROVIDERS: [&str; 3] = ["azure", "vsphere", "gce"];

/// The provider ID that a Machine gets where no cloud controller gives one.
pub(crate) fn own_provider_id(machine: &Machine) -> Option<String> {
    let provider = machine.cloud_provider();
    (!IN_TREE_PROVIDERS.contains(&provider))
        .then(|| format!("kubermatic://{provider}/{}", machine.uid().unwrap_or_default()))
}

/// The Node with what it lacks of the Machine's labels, annotations and taints. Nothing is removed.
pub(super) fn marked_node(node: &Value, machine: &Machine, provider_id: Option<&str>) -> Value {
    let mut marked = node.clone();
    let template = machine.spec.extra.get("metadata").unwrap_or(&Value::Null);
    for map in ["labels", "annotations"] {
        for (key, value) in template[map].as_object().into_iter().flatten() {
            if node["metadata"][map][key].is_null() {
                marked["metadata"][map][key] = value.clone();
            }
        }
    }
    marked["metadata"]["labels"][OWNER_LABEL] = machine.uid().into();
    marked["metadata"]["annotations"][MACHINE_ANNOTATION] = full_name(machine).into();

    let mut taints: Vec<_> = items(&node["spec"]["taints"]).cloned().collect();
    for wanted in items(machine.spec.extra.get("taints").unwrap_or(&Value::Null)) {
        if !taints.iter().any(|taint| taint["key"] == wanted["key"] && taint["effect"] == wanted["effect"]) {
            taints.push(wanted.clone());
            marked["spec"]["taints"] = taints.clone().into();
        }
    }
    if let Some(provider_id) = provider_id.filter(|_| node["spec"]["providerID"].is_null()) {
        marked["spec"]["providerID"] = provider_id.into();
    }
    marked
}

/// Writes the link, the kubelet's version and, once, the Ready condition that wakes the MachineSet.
pub(crate) fn record_node(machine: &mut Machine, node: &SeenNode) {
    if !refers_to(machine, node) || linked_uid(machine).is_none() {
        let mut reference = NodeRef::default().with_name(node.name());
        let identity = [("apiVersion", "v1"), ("kind", "Node"), ("uid", node.uid())];
        reference.extra.extend(identity.map(|(key, value)| (key.into(), value.into())));
        machine.status.node_ref = Some(reference);
    }
    if !node.kubelet_version().is_empty() {
        let versions = machine.status.extra.entry("versions").or_insert(Value::Null);
        if versions.is_object() || versions.is_null() {
            versions["kubelet"] = node.kubelet_version().into();
        }
    }
    if node.is_ready() && !has_been_ready(machine) {
        let mut conditions: Vec<_> =
            conditions(machine).filter(|condition| condition["type"] != "Ready").cloned().collect();
        conditions.push(json!({"type": "Ready", "status": "True"}));
        machine.status.extra.insert("conditions".into(), conditions.into());
    }
}

fn conditions(machine: &Machine) -> impl Iterator<Item = &Value> {
    items(machine.status.extra.get("conditions").unwrap_or(&Value::Null))
}

pub(crate) fn has_been_ready(machine: &Machine) -> bool {
    conditions(machine).any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn full_name(machine: &Machine) -> String {
    format!("{}/{}", machine.namespace().unwrap_or_default(), machine.name_any())
}

/// A Machine that was restored from a backup has a new UID. It and its Node still name each other.
fn is_inherited(node: &SeenNode, machine: &Machine) -> bool {
    linked_uid(machine) == Some(node.uid())
        && node.json()["metadata"]["annotations"][MACHINE_ANNOTATION] == full_name(machine)
}

fn linked_uid(machine: &Machine) -> Option<&str> {
    machine.status.node_ref.as_ref()?.extra.get("uid")?.as_str().filter(|uid| !uid.is_empty())
}

fn refers_to(machine: &Machine, node: &SeenNode) -> bool {
    machine.status.node_ref.as_ref().is_some_and(|reference| reference.name == node.name())
        && linked_uid(machine).is_none_or(|uid| uid == node.uid())
}

/// Whether the Node is the Machine's: by its owner label or, if it has none, by the Machine's `nodeRef`.
pub(crate) fn belongs_to(node: &SeenNode, machine: &Machine) -> bool {
    match node.owner() {
        Some(owner) => Some(owner) == machine.metadata.uid.as_deref() || is_inherited(node, machine),
        None => refers_to(machine, node),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine() -> Machine {
        let spec = json!({
            "metadata": {"labels": {"pool": "new", "tier": "web"}},
            "taints": [{"key": "a", "effect": "NoSchedule", "value": "new"}, {"key": "a", "effect": "NoExecute"}],
        });
        let status = json!({"nodeRef": {"name": "node", "uid": "first"}});
        let metadata = json!({"name": "m", "namespace": "ns", "uid": "ours"});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn a_node_gets_only_what_it_lacks() {
        let kept = json!({"key": "a", "effect": "NoSchedule", "value": "old"});
        let node = json!({"metadata": {"labels": {"pool": "old"}}, "spec": {"taints": [kept], "providerID": "theirs"}});
        let marked = marked_node(&node, &machine(), Some("own"));
        let metadata = json!({
            "labels": {"pool": "old", "tier": "web", OWNER_LABEL: "ours"},
            "annotations": {MACHINE_ANNOTATION: "ns/m"},
        });
        let spec = json!({"taints": [kept, {"key": "a", "effect": "NoExecute"}], "providerID": "theirs"});
        assert_eq!(marked, json!({"metadata": metadata, "spec": spec}));
        assert_eq!(marked_node(&marked, &machine(), Some("own")), marked);
    }

    #[test]
    fn a_namesake_or_anothers_node_is_not_the_machines() {
        for (uid, owner, named, expected) in [
            ("first", None, "", true),
            ("second", None, "", false),
            ("second", Some("ours"), "ns/m", true),
            ("first", Some("theirs"), "ns/other", false),
            ("first", Some("before-the-backup"), "ns/m", true),
            ("second", Some("before-the-backup"), "ns/m", false),
        ] {
            let metadata = json!({"name": "node", "uid": uid, "labels": {OWNER_LABEL: owner}, "annotations": {MACHINE_ANNOTATION: named}});
            let node = json!({"metadata": metadata});
            assert_eq!(belongs_to(&SeenNode::from_json(&node), &machine()), expected, "{uid} {owner:?}");
        }
    }
}
