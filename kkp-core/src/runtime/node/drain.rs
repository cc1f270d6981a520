//! Empties a Node, one step at a time.

use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::eviction::{describe, evict, has_to_go};
use super::linker::node_api;
use crate::api::report::Warning;
use crate::api::request::{call, concurrently, for_each_listed};
use crate::error::{Result, found};
use crate::provider::progress::Progress;
use crate::syntax::names;

const SKIP_ANNOTATION: &str = "kubermatic.io/skip-eviction";
const PARALLEL_EVICTIONS: usize = 16;
const RECHECK: Duration = Duration::from_secs(5);

/// Cordons a Node and evicts its pods, within their disruption budgets. No pod is deleted by force.
///
/// ```no_run
/// use kkp_core::Progress;
/// use kkp_core::runtime::Drain;
///
/// # async fn run(client: kkp_core::kube::Client) -> kkp_core::Result<()> {
/// let drain = Drain::new(client);
/// while let Progress::Waiting { on, check_after } = drain.advance("worker-1").await? {
///     println!("waiting for {on}");
///     tokio::time::sleep(check_after).await;
/// }
/// # Ok(()) }
/// ```
///
/// It needs `get` and `patch` on Nodes, `list` on pods, and `create` on `pods/eviction`. With a client that repeats a
/// 429 by itself, as kube's does, naming the budget that is in the way also takes `list` on disruption budgets.
#[derive(Clone)]
pub struct Drain {
    client: Client,
}

/// How far a drain has come.
pub(crate) struct Drained {
    pub(crate) progress: Progress,
    pub(crate) blocked: Option<Warning>,
}

impl Drain {
    /// For the Nodes of this client's cluster.
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    /// Does what can be done now. It is done once only finished, DaemonSet and static pods are left, and at once for a
    /// Node that is gone or has the annotation `kubermatic.io/skip-eviction`.
    pub async fn advance(&self, node: &str) -> Result<Progress> {
        Ok(self.step(node).await?.progress)
    }

    pub(crate) async fn step(&self, name: &str) -> Result<Drained> {
        names::check_name("Node", name)?;
        let done = Drained { progress: Progress::Done(()), blocked: None };
        let node = found(call(format!("read Node {name}"), node_api(&self.client).get(name)).await)?;
        let Some(node) = node.filter(|node| !node.annotations().contains_key(SKIP_ANNOTATION)) else {
            return Ok(done);
        };
        self.cordon(&node).await?;
        let pods = self.pods_to_evict(name).await?;
        let Some(first) = pods.first() else { return Ok(done) };

        let running: Vec<_> = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect();
        let evictions = running.iter().map(|pod| evict(&self.client, pod)).collect();
        let mut blocked = None;
        for (pod, outcome) in running.iter().zip(concurrently(PARALLEL_EVICTIONS, evictions).await) {
            let obstacle = outcome?
                .map(|obstacle| format!("{} cannot leave Node {name} yet: {obstacle}", describe(pod)));
            blocked = blocked.or(obstacle);
        }
        let on = match &blocked {
            Some(blocked) => format!("the drain: {blocked}"),
            None => format!("the pods of Node {name} to end, such as {}", describe(first)),
        };
        let blocked = blocked.map(|message| Warning::new("DrainBlocked", message));
        Ok(Drained { progress: Progress::waiting(on, RECHECK), blocked })
    }

    async fn cordon(&self, node: &DynamicObject) -> Result<()> {
        if node.data["spec"]["unschedulable"] == true {
            return Ok(());
        }
        let name = node.name_any();
        // The server refuses another UID, so a namesake is not cordoned.
        let patch = Patch::Merge(json!({"metadata": {"uid": node.uid()}, "spec": {"unschedulable": true}}));
        let api = node_api(&self.client);
        call(format!("cordon Node {name}"), api.patch(&name, &PatchParams::default(), &patch)).await.map(drop)
    }

    async fn pods_to_evict(&self, node: &str) -> Result<Vec<Pod>> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let mut pods = Vec::new();
        let note = |pod: Pod| {
            pods.extend(Some(pod).filter(has_to_go));
            Ok(())
        };
        for_each_listed(
            &format!("list the pods of Node {node}"),
            &Api::all(self.client.clone()),
            on_node,
            note,
        )
        .await?;
        Ok(pods)
    }
}

impl fmt::Debug for Drain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drain").finish_non_exhaustive()
    }
}
