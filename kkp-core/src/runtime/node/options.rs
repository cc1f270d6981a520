//! How a machine controller treats Nodes, and when it leaves a drain out.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::seen::SeenNode;

/// How a [`MachineController`](crate::runtime::MachineController::with_nodes) treats its Machines' Nodes.
#[derive(Clone, Debug)]
pub struct NodeOptions {
    pub(crate) join_timeout: Option<Duration>,
    pub(crate) has_cloud_controller: bool,
    drain_limit: Duration,
    not_ready_grace: Duration,
}

impl Default for NodeOptions {
    fn default() -> Self {
        Self {
            join_timeout: None,
            has_cloud_controller: true,
            drain_limit: Duration::from_secs(2 * 3600),
            not_ready_grace: Duration::from_secs(30),
        }
    }
}

impl NodeOptions {
    /// The defaults, which each setter names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Deletes a MachineSet's Machine whose VM has an address, but which has never had a Ready Node at this age (never).
    #[must_use]
    pub fn with_join_timeout(mut self, timeout: Duration) -> Self {
        self.join_timeout = Some(timeout);
        self
    }

    /// Sets how long after a Machine's deletion its drain is given up (2 h).
    #[must_use]
    pub fn with_drain_limit(mut self, limit: Duration) -> Self {
        self.drain_limit = limit;
        self
    }

    /// Sets how long a Node that is not Ready is still drained (30 s). After that its pods go with it, whatever
    /// their budgets, since a dead kubelet finishes no eviction.
    #[must_use]
    pub fn with_not_ready_grace(mut self, grace: Duration) -> Self {
        self.not_ready_grace = grace;
        self
    }

    /// Whether the cluster runs an external cloud controller manager (it does). Without one, the machine controller
    /// sets provider IDs, and deletes the Node of a lost VM.
    #[must_use]
    pub fn with_external_cloud_provider(mut self, enabled: bool) -> Self {
        self.has_cloud_controller = enabled;
        self
    }

    /// Why the Node of a Machine that was deleted at that time is not drained any further.
    pub(crate) fn reason_to_skip_drain(
        &self,
        node: &SeenNode,
        deleted: Timestamp,
        now: Timestamp,
    ) -> Option<String> {
        let has_lasted = |since: Timestamp, limit: Duration| {
            Duration::try_from(now.duration_since(since)).unwrap_or_default() >= limit
        };
        if has_lasted(deleted, self.drain_limit) {
            return Some(format!("the Machine has been deleted for {:?}", self.drain_limit));
        }
        let is_dead = !node.is_ready()
            && node.readiness_since().is_none_or(|since| has_lasted(since, self.not_ready_grace));
        is_dead.then(|| "it is not Ready".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_drain_ends_at_its_limit_or_with_a_dead_node() {
        let now = Timestamp::from_second(10_000).unwrap();
        let ago = |seconds: i64| Timestamp::from_second(10_000 - seconds).unwrap();
        for (ready, since, deleted, is_skipped) in [
            ("True", 900, 0, false),
            ("True", 900, 7200, true),
            ("Unknown", 10, 0, false),
            ("False", 30, 0, true),
        ] {
            let condition =
                json!({"type": "Ready", "status": ready, "lastTransitionTime": ago(since).to_string()});
            let node = SeenNode::from_json(&json!({"status": {"conditions": [condition]}}));
            let reason = NodeOptions::new().reason_to_skip_drain(&node, ago(deleted), now);
            assert_eq!(reason.is_some(), is_skipped, "{ready} {since} {deleted}");
        }
    }
}
