//! Both updaters keep one contract.

use kkp_core::cluster::CloudSpec;
use kkp_core::{Cluster, ClusterUpdater, ErrorKind, KubeUpdater, MemoryUpdater, finalizers};
use kkp_testkit::ControlPlane;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde_json::json;

async fn keeps_the_contract(updater: &ClusterUpdater, stored: &Cluster) {
    let add = async |finalizer: &str| {
        updater.update(stored, |cluster| finalizers::add(cluster, finalizer)).await.unwrap()
    };
    futures::join!(add("example.com/c"), add("example.com/a"), add("example.com/b"));
    let now = updater.read(stored).await.unwrap();
    assert_eq!(now.finalizers(), ["example.com/a", "example.com/b", "example.com/c"]);
    assert_eq!(now.spec, stored.spec);
    assert_eq!(add("example.com/a").await.resource_version(), now.resource_version());

    let mut stale = stored.clone();
    stale.spec.pause = true;
    assert_eq!(updater.save(stored, &stale).await.unwrap_err().kind(), ErrorKind::Conflict);
    let status = updater.update(stored, |cluster| cluster.status.namespace_name = "x".into()).await;
    assert_eq!(status.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn both_updaters_keep_the_contract() {
    let cluster = Cluster::new("updated", "1.34.3", CloudSpec::new("dc", "hetzner", json!({"network": "n"})));
    let memory = MemoryUpdater::new();
    keeps_the_contract(&memory, &memory.insert(cluster.clone())).await;
    let client = ControlPlane::shared().await.unwrap().client().unwrap();
    let stored = Api::all(client.clone()).create(&PostParams::default(), &cluster).await.unwrap();
    keeps_the_contract(&KubeUpdater::new(client), &stored).await;
}
