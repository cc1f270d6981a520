//! The kustomization on a real API server, and the operator with its arguments under its account. No pod runs.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kkp_testkit::{ControlPlane, eventually};
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::fixture::{Process, account_kubeconfig, add_cluster, give_namespace, seed};
use crate::operator::until_up;
use crate::webhook::renew;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/operator/deploy");

/// The seed, and the pod's template once the restricted standard has admitted it.
async fn deployed(overlay: &str) -> (ControlPlane, Value) {
    let seed = seed().await;
    seed.kubectl(&["label", "namespace", "kubermatic", "pod-security.kubernetes.io/enforce=restricted"], "")
        .await
        .unwrap();
    seed.kubectl(&["apply", "--kustomize", &format!("{FOLDER}/{overlay}")], "").await.unwrap();

    let deployment = Api::<Deployment>::namespaced(seed.client().unwrap(), "kubermatic")
        .get("kkp-operator")
        .await
        .unwrap();
    assert_eq!(json!(deployment)["spec"]["replicas"], 2);
    let mut template = json!(deployment)["spec"]["template"].take();
    template["metadata"]["name"] = "replica".into();
    let pods = Api::<Pod>::namespaced(seed.client().unwrap(), "kubermatic");
    let pod = serde_json::from_value(template.clone()).unwrap();
    eventually("the pod to be admitted", async || pods.create(&PostParams::default(), &pod).await.ok())
        .await
        .unwrap();
    (seed, template["spec"].take())
}

/// With the pod's arguments, but on loopback alone.
async fn start_replica(seed: &ControlPlane, pod: &Value, certificates: &str) -> Process {
    let args: Vec<String> = serde_json::from_value(pod["containers"][0]["args"].clone()).unwrap();
    let args = args
        .join(" ")
        .replace("=:8085", "=127.0.0.1:0")
        .replace("=:9443", "=127.0.0.1:0")
        .replace("/certs", certificates);
    assert!(!args.contains("=:"), "{args}");
    let account = pod["serviceAccountName"].as_str().unwrap();
    let kubeconfig = account_kubeconfig(&seed.access().kubeconfig(), "kubermatic", account).await;
    let replica = Process::start("operator", &kubeconfig, &format!("{args} --anexia-url=http://127.0.0.1:1"));
    for probe in ["livenessProbe", "readinessProbe"] {
        replica.probe(pod["containers"][0][probe]["httpGet"]["path"].as_str().unwrap()).await;
    }
    replica
}

#[tokio::test]
async fn two_replicas_serve_a_cluster_hand_over_and_have_the_metrics_of_the_alerts() {
    let (seed, pod) = deployed("").await;
    let infra = ControlPlane::shared().await.unwrap();
    let mut leader = start_replica(&seed, &pod, "").await;
    leader.logs("leading").await;
    let standby = start_replica(&seed, &pod, "").await;
    leader.terminate().await;

    add_cluster(&seed, "deployed", "kubevirt", json!({"kubeconfig": infra.access().kubeconfig()})).await;
    give_namespace(&seed, "deployed").await;
    until_up(&seed, "deployed").await;
    assert!(!(leader.log() + &standby.log()).contains("forbidden"));

    // A counter of warnings has no series before its first one.
    let metrics = standby.probe("/metrics").await;
    let words = include_str!("../../operator/deploy/alerts.yaml")
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let used: Vec<_> =
        words.filter(|word| word.starts_with("kkp_") && *word != "kkp_reconcile_warnings_total").collect();
    assert!(
        used.len() > 3 && used.iter().all(|name| metrics.contains(&format!("\n{name}{{"))),
        "{used:?} {metrics}"
    );
}

#[tokio::test]
async fn the_overlay_serves_its_webhooks() {
    let (seed, pod) = deployed("webhook").await;
    let folder = tempfile::tempdir().unwrap();
    let authority = BASE64_STANDARD.encode(renew(&folder));
    let replica = start_replica(&seed, &pod, folder.path().to_str().unwrap()).await;
    let url = replica.logs("serving webhooks on ").await;

    // No Service routes here, so the API server is sent to the process.
    for (kind, path) in
        [("mutatingwebhookconfiguration", "mutate"), ("validatingwebhookconfiguration", "validate")]
    {
        let target = json!({"url": format!("{url}/{path}-cluster"), "caBundle": authority});
        let patch = json!([{"op": "replace", "path": "/webhooks/0/clientConfig", "value": target}]);
        seed.kubectl(&["patch", kind, "kkp-operator", "--type=json", &format!("--patch={patch}")], "")
            .await
            .unwrap();
    }
    let cloud = kkp_core::cluster::CloudSpec::new("nowhere", "kubevirt", json!({}));
    let cluster = json!(kkp_core::Cluster::new("misplaced", "1.34.3", cloud)).to_string();
    let create = async || seed.kubectl(&["create", "--dry-run=server", "--filename=-"], &cluster).await.err();
    let is_denial = |error: &kkp_testkit::Error| error.to_string().contains("denied the request");
    let refusal = eventually("a refusal", async || create().await.filter(is_denial)).await.unwrap();
    assert!(refusal.to_string().contains("nowhere"), "{refusal}");
}

#[test]
fn the_rights_are_those_of_the_shipped_file() {
    let (_comment, rights) = include_str!("../../operator/deploy/base/rbac.yaml").split_once('\n').unwrap();
    assert!(include_str!("../../operator/rbac-seed.yaml").contains(rights));
}
