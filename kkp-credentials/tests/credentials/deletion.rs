//! What a deletion costs under the controller, and which Secrets outlive it.

use kkp_testkit::{Fault, Request, Rule, Verb, eventually};
use kube::api::DeleteParams;
use serde_json::json;

use crate::fixture::Shard;

async fn until_gone(shard: &Shard, cluster: &str) {
    let is_gone = async || shard.clusters.get_opt(cluster).await.unwrap().is_none().then_some(());
    eventually("the Cluster to go", is_gone).await.unwrap();
}

#[tokio::test]
async fn a_deletion_lists_no_clusters() {
    let shard = Shard::new("unlisted").await;
    let _running = shard.start().await;
    shard.add("unlisted", "hetzner", json!({"token": "t"})).await;
    shard.mirrored("unlisted", &json!({"token": "t"})).await;
    shard.proxy.take_requests();
    shard.clusters.delete("unlisted", &DeleteParams::default()).await.unwrap();
    until_gone(&shard, "unlisted").await;
    assert_eq!(shard.proxy.requests().count(Verb::List), 0);
    assert!(shard.data("unlisted", "credential-hetzner-unlisted").await.is_null());
}

#[tokio::test]
async fn a_secret_survives_for_a_paused_cluster_that_the_watch_has_yet_to_tell_of() {
    let shard = Shard::new("lagging").await;
    let token = json!({"token": "t"});
    shard.add("lender", "hetzner", token.clone()).await;
    let running = shard.start().await;
    shard.mirrored("lender", &token).await;
    drop(running);

    // The next controller lists the deleted Cluster, and then hears nothing.
    shard.clusters.delete("lender", &DeleteParams::default()).await.unwrap();
    let watches_clusters =
        |request: &Request| request.verb == Verb::Watch && request.path.ends_with("clusters");
    let watch = shard.proxy.inject(Rule::new(Fault::Hang).matching(watches_clusters).times(usize::MAX));
    let first_write = shard.proxy.inject(Rule::new(Fault::Hang).matching(Request::is_write));
    let _running = shard.start().await;
    first_write.hit().await.unwrap();
    shard.add("late-borrower", "hetzner", shard.reference("credential-hetzner-lender")).await;
    shard.patch("late-borrower", json!({"spec": {"pause": true}})).await;
    first_write.release();
    let is_asking = async || {
        let annotations = shard.clusters.get("lender").await.unwrap().metadata.annotations?;
        annotations.contains_key("kkp-sdk/credentials-checked-at").then_some(())
    };
    eventually("the write that must come back", is_asking).await.unwrap();
    watch.release();
    until_gone(&shard, "lender").await;
    assert_eq!(shard.data("lagging", "credential-hetzner-lender").await, token);
}
