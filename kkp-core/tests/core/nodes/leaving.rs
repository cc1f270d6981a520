//! Draining a Node within real disruption budgets, and deleting it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kkp_core::Progress;
use kkp_core::runtime::{Drain, NodeOptions};
use kkp_testkit::{Fault, Rule, Verb, eventually};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;

use super::fixture::Pool;

/// Puts the pod `web` on the Node, under a budget that lets it go only while `min_available` is 0.
async fn guard_pod(pool: &Pool, node: &str) {
    pool.kubelet.run_pod(node, pool.name, "web", &[("app", "web")]).await.unwrap();
    set_budget(pool, 1).await;
}

async fn set_budget(pool: &Pool, min_available: u32) {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": "web"}}});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep-web", "namespace": pool.name}, "spec": spec});
    pool.plane.apply(&budget.to_string()).await.unwrap();
}

async fn has_pod(pool: &Pool) -> bool {
    Api::<Pod>::namespaced(pool.plane.client().unwrap(), pool.name).get_opt("web").await.unwrap().is_some()
}

#[tokio::test]
async fn the_pods_go_within_their_budget_and_then_the_vm_and_then_the_node() {
    let pool = Pool::started("drains", NodeOptions::new()).await;
    pool.add_ready("drained").await;
    guard_pod(&pool, "drained").await;
    pool.delete("drained").await;
    let event = pool.plane.event("drained", "Warning DrainBlocked").await.unwrap();
    assert!(event.contains("pod drains/web") && event.contains("keep-web"), "{event}");
    assert_eq!(json!(pool.nodes.get("drained").await.unwrap())["spec"]["unschedulable"], true);
    assert_eq!(pool.world(|world| world.vms.len()), 1);

    let node_deletion =
        pool.proxy.inject(Rule::new(Fault::Hang).matching(|request| request.verb == Verb::Delete));
    set_budget(&pool, 0).await;
    node_deletion.hit().await.unwrap();
    assert!(!has_pod(&pool).await && pool.world(|world| world.vms.is_empty()));
    node_deletion.release();
    pool.until_gone("drained").await;
    assert!(pool.nodes.get_opt("drained").await.unwrap().is_none());
}

#[tokio::test]
async fn the_annotation_the_limit_and_a_dead_node_each_end_a_blocked_drain() {
    let quick = Duration::from_secs(2);
    for (name, options) in [
        ("skips", NodeOptions::new()),
        ("limits", NodeOptions::new().with_drain_limit(quick)),
        ("dies", NodeOptions::new().with_not_ready_grace(quick)),
    ] {
        let pool = Pool::started(name, options).await;
        pool.add_ready(name).await;
        guard_pod(&pool, name).await;
        if name == "skips" {
            let skip =
                Patch::Merge(json!({"metadata": {"annotations": {"kubermatic.io/skip-eviction": ""}}}));
            pool.nodes.patch(name, &PatchParams::default(), &skip).await.unwrap();
        }
        pool.kubelet.set_ready(name, name != "dies").await.unwrap();
        pool.delete(name).await;
        pool.until_gone(name).await;
        assert!(has_pod(&pool).await, "{name}");
    }
}

#[tokio::test]
async fn a_namesake_of_the_node_is_not_deleted() {
    let pool = Pool::started("namesakes", NodeOptions::new()).await;
    pool.add_ready("renamed").await;
    let listing =
        pool.proxy.inject(Rule::new(Fault::Hang).matching(|request| request.query.contains("owned-by")));
    pool.delete("renamed").await;
    listing.hit().await.unwrap();
    pool.nodes.delete("renamed", &DeleteParams::default()).await.unwrap();
    pool.kubelet.join("renamed", "", &[]).await.unwrap();
    listing.release();
    pool.until_gone("renamed").await;
    assert!(pool.nodes.get_opt("renamed").await.unwrap().is_some());
}

#[tokio::test]
async fn a_drain_alone_names_the_budget_with_a_client_that_repeats_refusals() {
    let pool = Pool::new("alone").await;
    pool.kubelet.join("alone", "", &[]).await.unwrap();
    pool.kubelet.set_ready("alone", true).await.unwrap();
    guard_pod(&pool, "alone").await;
    let kubeconfig = Kubeconfig::from_yaml(&pool.plane.access().kubeconfig()).unwrap();
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    assert!(config.default_retry);
    let drain = Drain::new(Client::try_from(config).unwrap());
    let Progress::Waiting { on, .. } = drain.advance("alone").await.unwrap() else {
        panic!("it did not wait")
    };
    assert!(on.contains("pod alone/web") && on.contains("keep-web"), "{on}");

    set_budget(&pool, 0).await;
    eventually("the drain", async || drain.advance("alone").await.unwrap().done()).await.unwrap();
    assert!(!has_pod(&pool).await);
    assert!(drain.advance("no-such-node").await.unwrap().is_done());
}
