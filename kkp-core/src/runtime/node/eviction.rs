//! Which pods a drain evicts, and one eviction.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ListParams, PostParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::api::request::call;
use crate::deadline::within;
use crate::error::{Error, Result};
use crate::model::carried::to_json;

/// kube's own client repeats a refused eviction for minutes, so no answer by then counts as a refusal.
const PATIENCE: Duration = Duration::from_secs(3);
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// Whether the Node is not drained while it has this pod.
pub(super) fn has_to_go(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let is_daemon = pod
        .owner_references()
        .iter()
        .any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    !matches!(phase, Some("Succeeded" | "Failed"))
        && !is_daemon
        && !pod.annotations().contains_key(MIRROR_ANNOTATION)
}

pub(super) fn describe(pod: &Pod) -> String {
    format!("pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

/// Returns what is in the way, if the pod may not go yet.
pub(super) async fn evict(client: &Client, pod: &Pod) -> Result<Option<String>> {
    let name = pod.name_any();
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name},
        "deleteOptions": {"preconditions": {"uid": pod.uid()}},
    });
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let params = PostParams::default();
    let request = api.create_subresource::<_, Value>("eviction", &name, &params, &eviction);
    match within(PATIENCE, Box::pin(request)).await {
        Ok(Ok(_)) => Ok(None),
        Ok(Err(kube::Error::Api(status))) => {
            let causes = || status.details.iter().flat_map(|details| &details.causes);
            let budget =
                causes().find(|cause| cause.reason == "DisruptionBudget").map(|cause| cause.message.clone());
            // In these cases it is gone, has been replaced, or goes with its namespace.
            if [404, 409].contains(&status.code)
                || causes().any(|cause| cause.reason == "NamespaceTerminating")
            {
                Ok(None)
            } else if status.code == 429 && budget.is_some() {
                Ok(budget)
            } else {
                Err(Error::from(kube::Error::Api(status))
                    .with_context(format_args!("cannot evict {}", describe(pod))))
            }
        }
        Ok(Err(other)) => {
            Err(Error::from(other).with_context(format_args!("cannot evict {}", describe(pod))))
        }
        Err(_) => Ok(Some(likely_obstacle(client, pod).await)),
    }
}

async fn likely_obstacle(client: &Client, pod: &Pod) -> String {
    let api = Api::<PodDisruptionBudget>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let budgets = call("list disruption budgets", api.list(&ListParams::default())).await;
    let covers_pod = |budget: &PodDisruptionBudget| {
        let selector = serde_json::from_value::<LabelSelector>(to_json(budget)["spec"]["selector"].take());
        selector
            .ok()
            .and_then(|selector| Selector::try_from(selector).ok())
            .is_some_and(|selector| selector.matches(pod.labels()))
    };
    match budgets.into_iter().flatten().find(covers_pod) {
        Some(budget) => {
            format!("The disruption budget {} covers it, and its eviction is not accepted", budget.name_any())
        }
        None => "Its eviction gets no answer, which a disruption budget can cause".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finished_daemon_and_static_pods_may_stay() {
        let owned_by = |kind| json!({"ownerReferences": [{"apiVersion": "", "kind": kind, "name": "", "uid": "", "controller": true}]});
        for (metadata, phase, expected) in [
            (json!({}), "Running", true),
            (json!({}), "Succeeded", false),
            (owned_by("ReplicaSet"), "Pending", true),
            (owned_by("DaemonSet"), "Running", false),
            (json!({"annotations": {MIRROR_ANNOTATION: "x"}}), "Running", false),
        ] {
            let pod = json!({"metadata": metadata, "spec": {"containers": []}, "status": {"phase": phase}});
            assert_eq!(has_to_go(&serde_json::from_value(pod.clone()).unwrap()), expected, "{pod}");
        }
    }
}
