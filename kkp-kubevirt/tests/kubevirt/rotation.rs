//! Rotating the CSI token without a moment in which the published one fails.

use std::time::Duration;

use kkp_core::Result;
use kkp_testkit::{Fault, Request, Rule};
use serde_json::json;

use crate::fixture::{Fixture, seed_plane, signs_in, until_refused, written};

async fn built(name: &str, overlap: Duration) -> Fixture {
    let mut f = Fixture::new(name).await;
    f.provider = f.provider.with_csi_token_overlap(overlap);
    f.reconcile().await;
    f
}

async fn rotate(f: &Fixture) -> Result<kkp_core::Reconciled> {
    Ok(f.provider.rotate_csi_token(&f.context(), &f.cluster().await).await?.done().unwrap())
}

#[tokio::test]
async fn the_old_token_outlasts_the_overlap_and_the_drivers_restart() {
    let mut f = built("rolled", Duration::from_secs(3600)).await;
    let old = f.csi_token().await;
    let rotated = rotate(&f).await.unwrap();
    assert!(rotated.next_pass_after.unwrap() > Duration::from_secs(3000));
    assert_ne!(f.csi_token().await, old);
    assert!(signs_in(&f.csi_token().await).await);
    assert_eq!(written(&f.reconcile().await), [""; 0]);

    let run_driver = async |revision: &str| {
        let labels = json!({"app": "csi", "csi-infra-kubeconfig-secret-revision": revision});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let driver = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "csi-controller", "namespace": "cluster-rolled"},
            "spec": {"selector": {"matchLabels": {"app": "csi"}}, "template": template},
        });
        let plane = seed_plane().await;
        plane.apply(&driver.to_string()).await.unwrap();
        let status = r#"--patch={"status": {"observedGeneration": 9, "replicas": 1, "updatedReplicas": 1}}"#;
        let patch = [
            "patch",
            "deployment",
            "csi-controller",
            "--namespace=cluster-rolled",
            "--subresource=status",
            status,
        ];
        plane.kubectl(&patch, "").await.unwrap();
    };
    run_driver("0").await;
    f.provider = f.provider.with_csi_token_overlap(Duration::ZERO);
    let waiting = f.try_pass().await.unwrap();
    assert!(waiting.warnings[0].message.contains("csi-controller to restart"), "{:?}", waiting.warnings);
    assert_eq!(f.token_secrets().await.len(), 2);

    let secret = f.seed_secrets().get("csi-infra-kubeconfig").await.unwrap();
    run_driver(&secret.metadata.resource_version.unwrap()).await;
    assert_eq!(written(&f.reconcile().await), ["Deleted Secret/kubevirt-csi"]);
    until_refused(&old).await;
    assert_eq!(f.try_pass().await.unwrap().next_pass_after, None);
}

#[tokio::test]
async fn a_token_is_rotated_at_its_age() {
    let mut f = built("aged", Duration::ZERO).await;
    let old = f.csi_token().await;
    f.provider = f.provider.with_csi_token_max_age(Duration::from_secs(3600));
    assert!(f.try_pass().await.unwrap().next_pass_after.is_some());
    assert_eq!(f.csi_token().await, old);
    f.provider = f.provider.with_csi_token_max_age(Duration::from_millis(1));
    f.reconcile().await;
    assert_ne!(f.csi_token().await, old);
    assert_eq!(f.token_secrets().await.len(), 1);
}

#[tokio::test]
async fn a_shared_token_stays_until_every_cluster_has_the_new_one() {
    let mut pair = [Fixture::new("pooled-a").await, Fixture::new("pooled-b").await];
    for f in &mut pair {
        f.namespace = "rotating-pool".into();
        f.datacenter["namespacedMode"] = json!({"enabled": true, "name": "rotating-pool"});
        f.provider =
            kkp_kubevirt::KubevirtProvider::new(f.seed.clone()).with_csi_token_overlap(Duration::ZERO);
        f.reconcile().await;
    }
    let [a, b] = &pair;
    let rotated = rotate(a).await.unwrap();
    assert!(
        rotated.warnings[0].message.contains("cluster-pooled-b/csi-infra-kubeconfig"),
        "{:?}",
        rotated.warnings
    );
    assert!(b.is_published_token_stored().await);
    b.reconcile().await;
    assert_eq!(b.csi_token().await, a.csi_token().await);
    assert_eq!(a.token_secrets().await.len(), 1);
}

#[tokio::test]
async fn a_new_token_that_does_not_sign_in_is_not_published() {
    let f = built("refused", Duration::ZERO).await;
    let old = f.csi_token().await;
    let is_trial = |request: &Request| request.path.ends_with("persistentvolumeclaims");
    let refusal = f.infra_proxy.inject(Rule::new(Fault::status(401)).matching(is_trial).times(usize::MAX));
    assert!(rotate(&f).await.unwrap().warnings[0].message.contains("not rotated"));
    assert_eq!(f.csi_token().await, old);
    refusal.release();
    f.reconcile().await;
    assert_ne!(f.csi_token().await, old);
    assert_eq!(f.token_secrets().await.len(), 1);
}
