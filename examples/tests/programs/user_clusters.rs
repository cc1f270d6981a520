//! `operator --user-clusters`, with real API servers as the user clusters.

use k8s_openapi::api::core::v1::Node;
use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
use kkp_core::{Cluster, Machine};
use kkp_credentials::config_var::{ConfigVarString, KeyRef};
use kkp_testkit::{AnexiaSimulator as Sim, ControlPlane, Crds, Kubelet, eventually};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::fixture::{Process, account_kubeconfig, add_cluster, file, give_namespace, seed};

async fn user_cluster() -> ControlPlane {
    let plane = ControlPlane::start().await.unwrap();
    plane.install(&[Crds::Machine]).await.unwrap();
    plane.apply(include_str!("../../operator/rbac-user-cluster.yaml")).await.unwrap();
    plane
}

async fn put_secret(plane: &ControlPlane, namespace: &str, name: &str, key: &str, value: &str) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": {key: value}});
    plane.apply(&secret.to_string()).await.unwrap();
}

async fn publish_kubeconfig(seed: &ControlPlane, cluster: &str, admin: &str) {
    let kubeconfig = account_kubeconfig(admin, "kube-system", "kkp-machines").await;
    put_secret(
        seed,
        &format!("cluster-{cluster}"),
        "machinecontroller-kubeconfig",
        "kubeconfig",
        &kubeconfig,
    )
    .await;
}

fn machines(plane: &ControlPlane) -> Api<Machine> {
    Api::namespaced(plane.client().unwrap(), "kube-system")
}

async fn add_machine(plane: &ControlPlane, name: &str, token: ConfigVarString) {
    let spec = AnexiaSpec::new(
        Sim::LOCATION,
        TemplateSpec::id(Sim::TEMPLATE),
        2,
        4096,
        DiskSpec::new(20),
        NetworkSpec::new(Sim::VLAN),
    );
    let mut machine = Machine::new("kube-system", name, spec.with_token(token).into());
    machine.labels_mut().insert("machine.k8s.io/controller".into(), "kkp".into());
    machines(plane).create(&PostParams::default(), &machine).await.unwrap();
}

async fn address_of(plane: &ControlPlane, name: &str) -> String {
    eventually(name, async || machines(plane).get(name).await.ok()?.status.addresses.pop())
        .await
        .unwrap()
        .address
}

#[tokio::test]
async fn each_tenant_is_served_with_its_own_credentials_and_rights_until_its_machines_are_gone() {
    let (seed, rich, poor) = tokio::join!(seed(), user_cluster(), user_cluster());
    let engine = Sim::start().await.unwrap();
    seed.apply(include_str!("../../operator/rbac-seed.yaml")).await.unwrap();
    for (name, provider) in [("rich", "anexia"), ("poor", "hetzner"), ("down", "anexia")] {
        add_cluster(&seed, name, provider, json!({"token": Sim::TOKEN})).await;
        give_namespace(&seed, name).await;
    }
    let nowhere = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]}";
    put_secret(&seed, "cluster-down", "machinecontroller-kubeconfig", "kubeconfig", nowhere).await;
    for plane in [&seed, &rich] {
        put_secret(plane, "kube-system", "machine-controller-anexia", "token", Sim::TOKEN).await;
    }
    let user_data = file("#cloud-config\n");
    let flags = format!(
        "--user-clusters --metrics-addr 127.0.0.1:0 --poll-interval 100ms --anexia-url {} --user-data {}",
        engine.url(),
        user_data.path().display()
    );
    let kubeconfig = account_kubeconfig(&seed.access().kubeconfig(), "kubermatic", "kkp-operator").await;
    let mut operator = Process::start_with("operator", &kubeconfig, &flags, &[("ANEXIA_TOKEN", Sim::TOKEN)]);
    seed.event("rich", "waiting for Secret cluster-rich/machinecontroller-kubeconfig").await.unwrap();
    let (old_way, access) = rich.proxy().await.unwrap();
    publish_kubeconfig(&seed, "rich", &access.kubeconfig()).await;
    publish_kubeconfig(&seed, "poor", &poor.access().kubeconfig()).await;

    let by_reference =
        || ConfigVarString::from_secret(KeyRef::new("kube-system", "machine-controller-anexia", "token"));
    for plane in [&rich, &poor] {
        add_machine(plane, "by-environment", ConfigVarString::default()).await;
        add_machine(plane, "by-reference", by_reference()).await;
    }
    poor.event("by-environment", "token: is required").await.unwrap();
    poor.event("by-reference", "kube-system/machine-controller-anexia does not exist").await.unwrap();
    address_of(&rich, "by-reference").await;
    let address = address_of(&rich, "by-environment").await;
    assert_eq!(engine.vms().len(), 2);

    publish_kubeconfig(&seed, "rich", &rich.access().kubeconfig()).await;
    eventually("the old connection to close", async || (old_way.open_connections() == 0).then_some(()))
        .await
        .unwrap();
    let kubelet = Kubelet::start(rich.client().unwrap());
    kubelet.join("worker", "", &[&address]).await.unwrap();
    kubelet.set_ready("worker", true).await.unwrap();
    kubelet.run_pod("worker", "default", "web", &[]).await.unwrap();
    eventually("the link", async || machines(&rich).get("by-environment").await.ok()?.status.node_ref)
        .await
        .unwrap();
    seed.event("down", "waiting for the user cluster").await.unwrap();
    operator.probe("/readyz").await;

    let clusters = Api::<Cluster>::all(seed.client().unwrap());
    let held_by_kkp = Patch::Merge(json!({"metadata": {"finalizers": ["kubermatic.k8c.io/delete-nodes"]}}));
    clusters.patch("rich", &PatchParams::default(), &held_by_kkp).await.unwrap();
    clusters.delete("rich", &DeleteParams::default()).await.unwrap();
    for name in ["by-environment", "by-reference"] {
        machines(&rich).delete(name, &DeleteParams::default()).await.unwrap();
        eventually(name, async || machines(&rich).get_opt(name).await.unwrap().is_none().then_some(()))
            .await
            .unwrap();
    }
    assert!(engine.vms().is_empty());
    assert!(Api::<Node>::all(rich.client().unwrap()).get_opt("worker").await.unwrap().is_none());
    operator.terminate().await;
    assert!(!operator.log().contains("forbidden") && !operator.log().contains(Sim::TOKEN));
}
