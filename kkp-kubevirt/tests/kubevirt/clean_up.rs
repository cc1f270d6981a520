//! What clean-up deletes, spares and waits for.

use kkp_core::{ErrorKind, Outcome, Progress, Recovery};
use kkp_kubevirt::{CloudProvider, FINALIZER};
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::json;

use crate::fixture::Fixture;

#[tokio::test]
async fn it_waits_for_backups_and_nodes_and_leaves_other_finalizers() {
    let f = Fixture::new("backups").await;
    f.reconcile().await;
    let (stale, nodes) = (f.cluster().await, "kubermatic.k8c.io/delete-nodes");
    let kept = [FINALIZER, "kubermatic.k8c.io/cleanup-kubevirt-cloner-rbac", "example.com/other"];
    f.patch(json!({"metadata": {"finalizers": [kept[0], kept[1], kept[2], nodes, "kubermatic.k8c.io/cleanup-etcdbackupconfigs"]}})).await;
    f.clusters().delete(&f.name, &DeleteParams::default()).await.unwrap();
    assert!(!f.provider.clean_up(&f.context(), &stale).await.unwrap().is_done());
    f.patch(json!({"metadata": {"finalizers": [kept[0], kept[1], kept[2], nodes]}})).await;
    assert!(!f.provider.clean_up(&f.context(), &stale).await.unwrap().is_done());
    assert!(f.csi_kubeconfig().await.is_some());
    let refusal = f.try_reconcile().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Conflict);
    assert_eq!(refusal.recovery(), Recovery::FixInput, "to read it again would not help");

    f.patch(json!({"metadata": {"finalizers": kept}})).await;
    assert!(format!("{:?}", f.provider).contains("cached_clients: 1"));
    assert_eq!(f.clean_up().await.unwrap().outcome("Namespace", &f.namespace), Some(&Outcome::Deleted));
    assert_eq!(f.cluster().await.finalizers(), ["example.com/other"]);
    assert!(format!("{:?}", f.provider).contains("cached_clients: 0"));
}

#[tokio::test]
async fn a_namespace_that_is_held_is_not_called_deleted() {
    let f = Fixture::new("stuck").await;
    f.reconcile().await;
    f.edit("DataVolume", "base", json!({"metadata": {"finalizers": ["example.com/storage-hold"]}})).await;
    let Progress::Waiting { on, .. } = f.provider.clean_up(&f.context(), &f.cluster().await).await.unwrap()
    else {
        panic!("it did not wait");
    };
    assert!(
        on.contains("cluster-stuck to finish terminating") && on.contains("example.com/storage-hold"),
        "{on}"
    );
    assert_eq!(f.cluster().await.finalizers(), [FINALIZER]);

    f.edit("DataVolume", "base", json!({"metadata": {"finalizers": null}})).await;
    let clean_up = async || f.provider.clean_up(&f.context(), &f.cluster().await).await.unwrap().done();
    kkp_testkit::eventually("the namespace to go", clean_up).await.unwrap();
    assert!(f.cluster().await.finalizers().is_empty());
}

#[tokio::test]
async fn system_namespaces_and_an_empty_name_are_not_deleted() {
    let f = Fixture::new("system").await;
    for namespace in ["default", "kube-system", ""] {
        f.set_status(json!({"namespaceName": namespace})).await;
        f.patch(json!({"metadata": {"finalizers": [FINALIZER]}})).await;
        f.clean_up().await.unwrap();
        assert!(f.cluster().await.finalizers().is_empty() && f.infra_proxy.requests().is_empty());
    }
}
