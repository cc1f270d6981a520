//! Server-side apply, on an object that has many defaults and other writers.

use k8s_openapi::api::apps::v1::Deployment;
use kkp_core::Outcome;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_testkit::ControlPlane;
use kube::api::{ApiResource, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

fn deployment(container: &Value) -> Desired {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let object = json!({
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    });
    Desired::from_json(ApiResource::erase::<Deployment>(&()), object).applied_by("tests")
}

#[tokio::test]
async fn an_applied_deployment_is_quiet_and_keeps_what_others_set() {
    let plane = ControlPlane::shared().await.unwrap();
    let (proxy, access) = plane.proxy().await.unwrap();
    let ensurer = Ensurer::new(access.client().unwrap());
    let deployments = Api::<Deployment>::namespaced(plane.client().unwrap(), "default");
    let ensure = async |container: &Value| {
        let outcome = ensurer.ensure(&deployment(container)).await.unwrap().change.outcome;
        (outcome, proxy.take_requests().writes().len())
    };
    let edit = async |patch: Value| {
        deployments.patch("web", &PatchParams::default(), &Patch::Strategic(patch)).await.unwrap();
    };
    let full = json!({
        "name": "web",
        "image": "web:1",
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"cpu": "1000m"}},
    });
    assert_eq!(ensure(&full).await, (Outcome::Created, 1));
    assert_eq!(ensure(&full).await, (Outcome::Unchanged, 0));

    let owner =
        Api::<k8s_openapi::api::core::v1::Namespace>::all(plane.client().unwrap()).get("default").await;
    let owner =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": owner.unwrap().uid()});
    edit(json!({"metadata": {"ownerReferences": [owner]}, "spec": {"replicas": 7}})).await;
    assert_eq!(ensure(&full).await, (Outcome::Unchanged, 0));

    edit(json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "other"}]}}}})).await;
    assert_eq!(ensure(&full).await, (Outcome::Updated, 1));
    let plain = json!({"name": "web", "image": "web:1"});
    assert_eq!(ensure(&plain).await, (Outcome::Updated, 1));
    assert_eq!(ensure(&plain).await, (Outcome::Unchanged, 0));

    let stored = json!(deployments.get("web").await.unwrap());
    let container = &stored["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "web:1");
    assert_eq!(container["ports"], Value::Null);
    assert_eq!(stored["spec"]["replicas"], 7);
    assert_eq!(stored["metadata"]["ownerReferences"], json!([owner]));
}
