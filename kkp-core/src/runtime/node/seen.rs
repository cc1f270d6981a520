//! What the machine controller keeps of a Node.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

/// The UID of the Node's Machine.
pub(crate) const OWNER_LABEL: &str = "machine-controller/owned-by";
const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";

/// A Node's JSON without what changes by itself, such as heartbeats and images.
#[derive(Clone, PartialEq)]
pub(crate) struct SeenNode(Arc<Value>);

impl SeenNode {
    pub(crate) fn from_json(node: &Value) -> Self {
        let pick = |object: &Value, keys: &[&str]| -> Value {
            keys.iter().filter_map(|key| Some((*key, object.get(key)?.clone()))).collect()
        };
        let status = &node["status"];
        let ready = items(&status["conditions"]).find(|condition| condition["type"] == "Ready");
        Self(Arc::new(json!({
            "metadata": pick(&node["metadata"], &["name", "uid", "labels", "annotations"]),
            "spec": pick(&node["spec"], &["providerID", "taints", "unschedulable"]),
            "addresses": status["addresses"],
            "ready": ready.map(|ready| pick(ready, &["status", "lastTransitionTime"])),
            "kubelet": status["nodeInfo"]["kubeletVersion"],
        })))
    }

    /// It has the Node's `metadata` and `spec`.
    pub(super) fn json(&self) -> &Value {
        &self.0
    }

    fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub(crate) fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub(crate) fn owner(&self) -> Option<&str> {
        self.0["metadata"]["labels"][OWNER_LABEL].as_str().filter(|owner| !owner.is_empty())
    }

    pub(super) fn provider_id(&self) -> &str {
        self.text("/spec/providerID")
    }

    pub(super) fn kubelet_version(&self) -> &str {
        self.text("/kubelet")
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = &str> {
        items(&self.0["addresses"]).filter_map(|entry| entry["address"].as_str())
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.text("/ready/status") == "True"
    }

    /// When it last became Ready, or ceased to be.
    pub(super) fn readiness_since(&self) -> Option<Timestamp> {
        self.text("/ready/lastTransitionTime").parse().ok()
    }

    pub(crate) fn is_schedulable(&self) -> bool {
        self.0["spec"]["unschedulable"] != true
    }

    /// Whether the cloud controller has found its VM powered off.
    pub(crate) fn is_shut_down(&self) -> bool {
        items(&self.0["spec"]["taints"])
            .any(|taint| taint["key"] == SHUTDOWN_TAINT && taint["effect"] == "NoSchedule")
    }
}

/// The items of what may be a list.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
