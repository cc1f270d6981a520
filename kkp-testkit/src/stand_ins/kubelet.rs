//! Plays the kubelets of a cluster.

use std::fmt;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

use super::background::repeat;
use crate::error::{Context, Result};
use crate::wait::eventually;

/// A stand-in for all kubelets of a cluster: Nodes join and turn Ready, and evicted pods end. No container runs.
///
/// ```no_run
/// # async fn test(plane: kkp_testkit::ControlPlane) -> kkp_testkit::Result<()> {
/// let kubelet = kkp_testkit::Kubelet::start(plane.client()?);
/// kubelet.join("worker-1", "kubevirt://worker-1", &["10.0.0.7"]).await?;
/// kubelet.set_ready("worker-1", true).await?;
/// kubelet.run_pod("worker-1", "default", "web-0", &[("app", "web")]).await?;
/// # Ok(()) }
/// ```
pub struct Kubelet {
    client: Client,
    _ending_pods: JoinSet<()>,
}

impl Kubelet {
    /// The version that its Nodes report.
    pub const VERSION: &str = "v1.34.3";

    /// Until it is dropped, it ends the deleted pods of every Ready Node.
    pub fn start(client: Client) -> Self {
        let own = client.clone();
        Self { client, _ending_pods: repeat(move || end_deleted_pods(own.clone())) }
    }

    /// Registers a Node, which is not Ready yet. The provider ID may be empty.
    pub async fn join(&self, name: &str, provider_id: &str, addresses: &[&str]) -> Result<()> {
        let addresses: Vec<_> =
            addresses.iter().map(|address| json!({"type": "InternalIP", "address": address})).collect();
        let status = json!({"addresses": addresses, "conditions": [readiness(false)], "nodeInfo": {"kubeletVersion": Self::VERSION}});
        let node = json!({"metadata": {"name": name}, "spec": {"providerID": provider_id}, "status": status});
        let action = format!("register Node {name}");
        let node: Node = serde_json::from_value(node).to(&action)?;
        Api::all(self.client.clone()).create(&PostParams::default(), &node).await.map(drop).to(action)
    }

    /// Sets a Node's Ready condition, as of now.
    pub async fn set_ready(&self, node: &str, is_ready: bool) -> Result<()> {
        let patch = Patch::Merge(json!({"status": {"conditions": [readiness(is_ready)]}}));
        let nodes = Api::<Node>::all(self.client.clone());
        nodes
            .patch_status(node, &PatchParams::default(), &patch)
            .await
            .map(drop)
            .to(format!("update Node {node}"))
    }

    /// Puts a running and ready pod on a Node, which disruption budgets count.
    pub async fn run_pod(
        &self,
        node: &str,
        namespace: &str,
        name: &str,
        labels: &[(&str, &str)],
    ) -> Result<()> {
        let labels: serde_json::Value = labels.iter().copied().collect();
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "example.com/none"}]});
        let action = format!("run pod {namespace}/{name}");
        let pod: Pod =
            serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}, "spec": spec}))
                .to(&action)?;
        let pods = Api::namespaced(self.client.clone(), namespace);
        // A new namespace takes no pod until it has its default account.
        eventually(&action, async || pods.create(&PostParams::default(), &pod).await.ok()).await?;
        let running = Patch::Merge(json!({"status": {"phase": "Running", "conditions": [readiness(true)]}}));
        pods.patch_status(name, &PatchParams::default(), &running).await.map(drop).to(action)
    }
}

fn readiness(is_ready: bool) -> serde_json::Value {
    json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": Time(Timestamp::now())})
}

async fn end_deleted_pods(client: Client) -> kube::Result<()> {
    let pods = Api::<Pod>::all(client.clone()).list(&ListParams::default()).await?;
    for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_some()) {
        let Some(name) = json!(pod)["spec"]["nodeName"].as_str().map(String::from) else { continue };
        let node = json!(Api::<Node>::all(client.clone()).get_opt(&name).await?);
        let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
        if conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True") {
            let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await?;
        }
    }
    Ok(())
}

impl fmt::Debug for Kubelet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubelet").finish_non_exhaustive()
    }
}
