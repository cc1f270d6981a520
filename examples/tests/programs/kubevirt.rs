//! The `kubevirt` and `token_kubeconfig` programs.

use k8s_openapi::api::core::v1::ConfigMap;
use kkp_core::Cluster;
use kkp_testkit::{ControlPlane, eventually};
use kube::Api;
use kube::api::DeleteParams;
use serde_json::json;

use crate::fixture::{Process, add_cluster, example, file, give_namespace, outcome, seed};

#[tokio::test]
async fn the_one_shot_program_and_a_custom_provider_work() {
    let (seed, infra) = (seed().await, ControlPlane::shared().await.unwrap());
    add_cluster(&seed, "cli", "kubevirt", json!({"kubeconfig": infra.access().kubeconfig()})).await;
    let kubeconfig = file(seed.access().kubeconfig());
    let run = async |args: &str| {
        outcome(example("kubevirt").args(args.split(' ')).env("KUBECONFIG", kubeconfig.path())).await
    };
    assert!(run("reconcile absent").await.unwrap_err().contains("cannot read Cluster absent"));
    assert!(run("reconcile cli").await.unwrap_err().contains("waiting for status.namespaceName"));
    give_namespace(&seed, "cli").await;
    for (args, summary) in [
        ("plan cli", "planned: 13"),
        ("reconcile cli", "made: 13"),
        ("reconcile cli", "made: 0"),
        ("cleanup cli", "made: 3"),
    ] {
        let printed = run(args).await.unwrap();
        assert!(printed.trim_end().ends_with(summary), "{printed}");
    }

    let client = seed.client().unwrap();
    let (_process, entries) = (
        Process::start("custom_provider", &seed.access().kubeconfig(), ""),
        Api::<ConfigMap>::namespaced(client.clone(), "kubermatic"),
    );
    add_cluster(&seed, "own", "bringyourown", json!({})).await;
    eventually("the entry", async || entries.get("inventory-own").await.ok()).await.unwrap();
    Api::<Cluster>::all(client).delete("own", &DeleteParams::default()).await.unwrap();
    eventually("its removal", async || {
        entries.get_opt("inventory-own").await.unwrap().is_none().then_some(())
    })
    .await
    .unwrap();
}
