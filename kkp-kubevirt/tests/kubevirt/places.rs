//! A Cluster stays where it was built, and a forged record reaches no other namespace.

use k8s_openapi::api::core::v1::Namespace;
use kkp_core::{ErrorKind, Outcome};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::fixture::{Fixture, written};

const RECORD: &str = "kkp-sdk/kubevirt-place";

async fn exists(f: &Fixture, namespace: &str) -> bool {
    let stored = Api::<Namespace>::all(f.infra.clone()).get_opt(namespace).await.unwrap();
    stored.is_some_and(|stored| stored.metadata.deletion_timestamp.is_none())
}

#[tokio::test]
async fn namespaced_mode_does_not_move_a_cluster_of_the_first_release() {
    let mut f = Fixture::new("settled").await;
    f.reconcile().await;
    f.patch(json!({"metadata": {"annotations": {RECORD: null}}})).await;
    assert_eq!(written(&f.reconcile().await), ["Updated Cluster/settled"]);
    assert!(f.cluster().await.annotations().contains_key(RECORD));

    f.datacenter["namespacedMode"] = json!({"enabled": true, "name": "settled-pool"});
    let done = f.try_pass().await.unwrap();
    assert_eq!(written(&done.report), [""; 0]);
    let message = &done.warnings[0].message;
    assert!(message.contains("cluster-settled") && message.contains("settled-pool"), "{message}");
    assert_eq!(f.clean_up().await.unwrap().outcome("Namespace", "cluster-settled"), Some(&Outcome::Deleted));
    assert!(!exists(&f, "settled-pool").await);
}

#[tokio::test]
async fn a_new_datacenter_leaves_a_cluster_in_its_shared_namespace_and_brings_no_policy_there() {
    let mut f = Fixture::new("guest").await;
    f.namespace = "guest-pool".into();
    f.datacenter["namespacedMode"] = json!({"enabled": true, "name": "guest-pool"});
    f.reconcile().await;
    let before = f.objects().await;

    f.patch(json!({"spec": {"cloud": {"dc": "other"}}})).await;
    f.datacenter = json!({"customNetworkPolicies": [{"name": "deny-all", "spec": {}}]});
    assert_eq!(f.try_pass().await.unwrap().warnings[0].reason, "PlaceChanged");
    f.clean_up().await.unwrap();
    assert_eq!(f.objects().await, before);
    assert!(!exists(&f, "cluster-guest").await);
}

#[tokio::test]
async fn a_forged_record_gets_nothing_from_another_namespace_and_deletes_none() {
    let victim = Fixture::new("victim").await;
    victim.reconcile().await;
    let f = Fixture::new("forger").await;
    f.reconcile().await;
    let own_token = f.csi_token().await;
    let forge = async |shared: bool| {
        let record = json!({"datacenter": "kv-dc", "namespace": "cluster-victim", "shared": shared});
        f.patch(json!({"metadata": {"annotations": {RECORD: record.to_string()}}})).await;
    };
    forge(true).await;
    assert_eq!(f.try_reconcile().await.unwrap_err().kind(), ErrorKind::Invalid);
    forge(false).await;
    assert_eq!(written(&f.reconcile().await), ["Updated Cluster/forger"]);
    assert_eq!(f.csi_token().await, own_token);

    forge(false).await;
    f.clean_up().await.unwrap();
    assert!(exists(&f, "cluster-victim").await && !exists(&f, "cluster-forger").await);
}
