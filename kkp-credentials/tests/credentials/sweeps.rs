//! A crash at every write of a migration and of a deletion.

use kkp_core::runtime::Readiness;
use kkp_credentials::{Cluster, FINALIZER, MIRROR_NAME};
use kkp_testkit::{Proxy, Scenario, Sweep};
use kube::api::{ApiResource, DeleteParams, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::fixture::Shard;

/// A Cluster, named as its shard is, with its token inline.
struct Credentials(Shard);

impl Credentials {
    async fn inline(name: String) -> Self {
        let shard = Shard::new(name.leak()).await;
        shard.add(shard.home, "hetzner", json!({"token": "t"})).await;
        Self(shard)
    }

    async fn being_deleted(name: String) -> Self {
        let Self(shard) = Self::inline(name).await;
        let mut running = shard.start().await;
        shard.mirrored(shard.home, &json!({"token": "t"})).await;
        running.shutdown().await;
        shard.clusters.delete(shard.home, &DeleteParams::default()).await.unwrap();
        Self(shard)
    }

    async fn secrets(&self) -> [Value; 2] {
        let name = self.0.home;
        [
            self.0.data(name, &format!("credential-hetzner-{name}")).await,
            self.0.data(&format!("cluster-{name}"), MIRROR_NAME).await,
        ]
    }

    async fn cluster(&self) -> Option<Cluster> {
        self.0.clusters.get_opt(self.0.home).await.unwrap()
    }
}

impl Scenario for Credentials {
    fn proxies(&self) -> Vec<&Proxy> {
        vec![&self.0.proxy]
    }

    fn controller(&self) -> impl Future + Send + 'static {
        let controller = self.0.controller(Readiness::new());
        async move { controller.run(std::future::pending()).await }
    }

    async fn outcome(&self) -> Option<Value> {
        let secrets = self.secrets().await;
        let Some(cluster) = self.cluster().await else { return Some(json!({"secrets": secrets})) };
        let is_done = cluster.metadata.deletion_timestamp.is_none() && !secrets[1].is_null();
        is_done.then(|| json!({"secrets": secrets, "block": json!(cluster.spec.cloud)["hetzner"], "finalizers": cluster.finalizers()}))
    }

    /// A living Cluster's token is somewhere, and no Secret lacks the finalizer that deletes it.
    async fn is_safe(&self) -> bool {
        let secrets = self.secrets().await;
        let cluster = self.cluster().await;
        let is_guarded = cluster.as_ref().is_some_and(|cluster| !cluster.finalizers().is_empty());
        let living = cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none());
        let is_lost = living.is_some_and(|cluster| {
            json!(cluster.spec.cloud)["hetzner"]["token"] != "t" && secrets[0].is_null()
        });
        !is_lost && (is_guarded || secrets.iter().all(Value::is_null))
    }

    fn object(&self) -> Option<(Api<DynamicObject>, String)> {
        Some((
            Api::all_with(self.0.plane.client().unwrap(), &ApiResource::erase::<Cluster>(&())),
            self.0.home.into(),
        ))
    }
}

#[tokio::test]
async fn a_migration_survives_every_mishap() {
    let swept = Sweep::new("migrated").run(Credentials::inline).await.unwrap();
    let block = json!({"credentialsReference": {"namespace": "NAME", "name": "credential-hetzner-NAME"}});
    assert_eq!(
        swept.outcome,
        json!({"secrets": [{"token": "t"}, {"token": "t"}], "block": block, "finalizers": [FINALIZER]})
    );
    assert_eq!(swept.mishaps, 16);
}

#[tokio::test]
async fn a_deletion_survives_every_mishap() {
    let swept = Sweep::new("removed").run(Credentials::being_deleted).await.unwrap();
    assert_eq!(swept.outcome, json!({"secrets": [null, null]}));
    assert!(swept.mishaps >= 13, "{swept:?}");
}
