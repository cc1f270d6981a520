//! The `operator` program, under the shipped RBAC.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::{Cluster, Machine};
use kkp_credentials::config_var::{ConfigVarString, KeyRef};
use kkp_kubevirt::resources::DataVolume;
use kkp_testkit::{AnexiaSimulator as Sim, ControlPlane, Crds, Verb, eventually};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::fixture::{Process, account_kubeconfig, add_cluster, file, give_namespace, seed};

const SEED_RBAC: &str = include_str!("../../operator/rbac-seed.yaml");

pub(crate) async fn until_up(seed: &ControlPlane, name: &str) -> Cluster {
    let clusters = Api::<Cluster>::all(seed.client().unwrap());
    let is_up =
        |cluster: &Cluster| cluster.status.extended_health.cloud_provider_infrastructure == "HealthStatusUp";
    eventually(name, async || clusters.get(name).await.ok().filter(is_up)).await.unwrap()
}

async fn builds_and_deletes_a_machine(seed: &ControlPlane, engine: &Sim) {
    let token = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "machine-controller-anexia", "namespace": "kube-system"}, "stringData": {"token": Sim::TOKEN}});
    seed.apply(&token.to_string()).await.unwrap();
    let spec = AnexiaSpec::new(
        Sim::LOCATION,
        TemplateSpec::id(Sim::TEMPLATE),
        2,
        4096,
        DiskSpec::new(20),
        NetworkSpec::new(Sim::VLAN),
    );
    let spec = spec.with_token(ConfigVarString::from_secret(KeyRef::new(
        "kube-system",
        "machine-controller-anexia",
        "token",
    )));
    let (machines, mut machine) = (
        Api::namespaced(seed.client().unwrap(), "kube-system"),
        Machine::new("kube-system", "worker", spec.into()),
    );
    machine.labels_mut().insert("machine.k8s.io/controller".into(), "kkp".into());
    machines.create(&PostParams::default(), &machine).await.unwrap();
    eventually("an address", async || machines.get("worker").await.ok()?.status.addresses.pop())
        .await
        .unwrap();
    machines.delete("worker", &DeleteParams::default()).await.unwrap();
    eventually("the Machine to go", async || {
        machines.get_opt("worker").await.unwrap().is_none().then_some(())
    })
    .await
    .unwrap();
    assert!(engine.vms().is_empty());
}

#[tokio::test]
async fn a_cluster_and_a_machine_live_and_die_under_the_shipped_rbac() {
    let (seed, infra, engine) =
        (seed().await, ControlPlane::shared().await.unwrap(), Sim::start().await.unwrap());
    seed.install(&[Crds::Machine]).await.unwrap();
    seed.apply(SEED_RBAC).await.unwrap();
    infra.apply(include_str!("../../operator/rbac-infra.yaml")).await.unwrap();
    let ((proxy, access), user_data) = (seed.proxy().await.unwrap(), file("#cloud-config\n"));
    let flags = format!(
        "--leader-election --metrics-addr 127.0.0.1:0 --poll-interval 50ms --anexia-url {} --user-data {}",
        engine.url(),
        user_data.path().display()
    );
    let mut operator = Process::start(
        "operator",
        &account_kubeconfig(&access.kubeconfig(), "kubermatic", "kkp-operator").await,
        &flags,
    );
    operator.probe("/readyz").await;

    let kubeconfig = account_kubeconfig(&infra.access().kubeconfig(), "kube-system", "kkp-infra").await;
    let volume =
        json!({"name": "base", "url": "https://images.example.com/a", "size": "1Gi", "storageClass": "s"});
    add_cluster(
        &seed,
        "fleet",
        "kubevirt",
        json!({"kubeconfig": kubeconfig, "preAllocatedDataVolumes": [volume]}),
    )
    .await;
    give_namespace(&seed, "fleet").await;
    until_up(&seed, "fleet").await;
    let client = seed.client().unwrap();
    let secret = async |namespace: &str, name: &str| {
        Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await.unwrap()?.data
    };
    let mirror =
        eventually("the mirror", async || secret("cluster-fleet", "cloud-credentials").await).await.unwrap();
    assert_eq!(mirror["kubeConfig"].0, kubeconfig.as_bytes());
    let csi = secret("cluster-fleet", "csi-infra-kubeconfig").await.unwrap().remove("kubeconfig").unwrap();
    let volumes = Api::<DataVolume>::namespaced(
        KubeconfigLoader::untrusted().load(csi.0).unwrap().client().await.unwrap(),
        "cluster-fleet",
    );
    eventually("the CSI token to work", async || volumes.get("base").await.ok()).await.unwrap();

    // A deleted CSI Secret and dropped finalizers come back at once.
    Api::<Secret>::namespaced(client.clone(), "cluster-fleet")
        .delete("csi-infra-kubeconfig", &DeleteParams::default())
        .await
        .unwrap();
    eventually("the CSI Secret", async || secret("cluster-fleet", "csi-infra-kubeconfig").await)
        .await
        .unwrap();
    let (clusters, bare) = (
        Api::<Cluster>::all(client.clone()),
        kube::api::Patch::Merge(json!({"metadata": {"finalizers": null}})),
    );
    clusters.patch("fleet", &kube::api::PatchParams::default(), &bare).await.unwrap();
    eventually("both finalizers", async || {
        clusters.get("fleet").await.ok().filter(|cluster| cluster.finalizers().len() == 2)
    })
    .await
    .unwrap();

    builds_and_deletes_a_machine(&seed, &engine).await;

    proxy.take_requests();
    clusters.delete("fleet", &DeleteParams::default()).await.unwrap();
    eventually("the Cluster to go", async || {
        clusters.get_opt("fleet").await.unwrap().is_none().then_some(())
    })
    .await
    .unwrap();
    let seen = proxy.take_requests();
    let deleted: Vec<_> = seen
        .iter()
        .filter(|request| request.verb == Verb::Delete)
        .filter_map(|request| request.path.rsplit('/').next())
        .collect();
    assert_eq!(deleted, ["csi-infra-kubeconfig", "cloud-credentials", "credential-kubevirt-fleet"]);
    let namespace = Api::<Namespace>::all(infra.client().unwrap()).get_opt("cluster-fleet").await.unwrap();
    assert!(namespace.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()));

    assert!(
        operator
            .probe("/metrics")
            .await
            .contains("kkp_reconciles_total{controller=\"cloud\",outcome=\"done\"}")
    );
    assert_eq!(operator.probe("/healthz").await, "ok\n");
    operator.terminate().await;
    let lease = Api::<Lease>::namespaced(client, "kubermatic").get("kkp-operator").await.unwrap();
    assert_eq!(lease.spec.unwrap().holder_identity.unwrap_or_default(), "");
    assert!(
        !operator.log().contains("forbidden")
            && !operator.log().contains("cannot create")
            && !operator.log().contains(Sim::TOKEN)
    );
}

#[tokio::test]
async fn it_survives_a_killed_leader_and_a_restarted_api_server() {
    let (mut seed, infra) = (seed().await, ControlPlane::shared().await.unwrap());
    let kubeconfig = seed.access().kubeconfig();
    let start = || {
        Process::start(
            "operator",
            &kubeconfig,
            "--leader-election --metrics-addr 127.0.0.1:0 --anexia-url http://127.0.0.1:1",
        )
    };
    let converges = async |seed: &ControlPlane, name| {
        add_cluster(seed, name, "kubevirt", json!({"kubeconfig": infra.access().kubeconfig()})).await;
        give_namespace(seed, name).await;
        until_up(seed, name).await;
    };
    let mut leader = start();
    leader.logs("leading").await;
    let mut standby = start();
    converges(&seed, "led").await;
    leader.probe("/readyz").await;
    standby.probe("/readyz").await;
    assert!(!standby.log().contains("started"));

    leader.child.kill().await.unwrap();
    converges(&seed, "inherited").await;
    seed.restart().await.unwrap();
    converges(&seed, "restarted").await;
    assert!(standby.child.try_wait().unwrap().is_none());
}
