//! A crash at every write of a set-up, a token rotation and a clean-up, under the cloud controller.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use kkp_core::runtime::{CloudController, ControllerOptions};
use kkp_core::{Cluster, finalizers};
use kkp_kubevirt::{CSI_SECRET_NAME, FINALIZER, KubevirtProvider};
use kkp_testkit::{Proxy, Scenario, Sweep};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject};
use serde_json::{Value, json};

use crate::fixture::Fixture;

struct Infra {
    f: Fixture,
    /// The published kubeconfig, if its token is to be rotated.
    leaked: Option<String>,
}

impl Infra {
    async fn wanted(name: String) -> Self {
        let f = Fixture::new(&name).await;
        f.add_seed().await;
        f.patch(json!({"metadata": {"labels": {"worker-name": name}}})).await;
        Self { f, leaked: None }
    }

    async fn leaked(name: String) -> Self {
        let Self { f, .. } = Self::wanted(name).await;
        f.reconcile().await;
        Self { leaked: f.csi_kubeconfig().await, f }
    }

    async fn being_deleted(name: String) -> Self {
        let infra = Self::wanted(name).await;
        infra.f.reconcile().await;
        infra.f.clusters().delete(&infra.f.name, &DeleteParams::default()).await.unwrap();
        infra
    }

    /// What a user does who wants a token gone: asks, until another is published.
    fn rotation(&self, provider: Arc<KubevirtProvider>) -> impl Future<Output = ()> + Send + use<> {
        let f = &self.f;
        let (leaked, name, context) = (self.leaked.clone(), f.name.clone(), f.context());
        let (clusters, secrets) = (f.clusters(), f.seed_secrets());
        async move {
            let Some(leaked) = leaked else { return };
            while secrets.get(CSI_SECRET_NAME).await.unwrap().data.unwrap()["kubeconfig"].0
                == leaked.as_bytes()
            {
                provider.rotate_csi_token(&context, &clusters.get(&name).await.unwrap()).await.ok();
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

impl Scenario for Infra {
    fn proxies(&self) -> Vec<&Proxy> {
        vec![&self.f.seed_proxy, &self.f.infra_proxy]
    }

    fn controller(&self) -> impl Future + Send + 'static {
        let seed = &self.f.proxied_seed;
        let provider = Arc::new(KubevirtProvider::new(seed.clone()).with_csi_token_overlap(Duration::ZERO));
        let controller = CloudController::new(seed.clone(), "kubermatic", &self.f.name)
            .with_provider(provider.clone())
            .with_options(ControllerOptions::new().with_worker_name(&self.f.name));
        let rotation = self.rotation(provider);
        async move {
            rotation.await;
            controller.run(pending()).await
        }
    }

    async fn outcome(&self) -> Option<Value> {
        let f = &self.f;
        let Some(cluster) = f.clusters().get_opt(&f.name).await.unwrap() else {
            return Some(
                json!({"namespace": f.namespace_lives().await, "published": f.csi_kubeconfig().await.is_some()}),
            );
        };
        let is_up = cluster.status.extended_health.cloud_provider_infrastructure == "HealthStatusUp";
        if !is_up || cluster.metadata.deletion_timestamp.is_some() || f.csi_kubeconfig().await == self.leaked
        {
            return None;
        }
        Some(
            json!({"objects": f.objects().await, "tokens": f.token_secrets().await.len(), "finalizers": cluster.metadata.finalizers}),
        )
    }

    /// Nothing exists without the finalizer, and the token that a living Cluster publishes is valid.
    async fn is_safe(&self) -> bool {
        let f = &self.f;
        let is_published = f.csi_kubeconfig().await.is_some();
        match f
            .clusters()
            .get_opt(&f.name)
            .await
            .unwrap()
            .filter(|cluster| finalizers::has(cluster, FINALIZER))
        {
            None => !is_published && !f.namespace_lives().await,
            Some(cluster) if cluster.metadata.deletion_timestamp.is_some() => true,
            Some(_) => !is_published || f.is_published_token_stored().await,
        }
    }

    fn object(&self) -> Option<(Api<DynamicObject>, String)> {
        Some((Api::all_with(self.f.seed.clone(), &ApiResource::erase::<Cluster>(&())), self.f.name.clone()))
    }
}

#[tokio::test]
async fn a_set_up_survives_every_mishap() {
    let swept = Sweep::new("built").run(Infra::wanted).await.unwrap();
    assert!(swept.outcome["objects"]["NetworkPolicy/cluster-isolation"].is_object());
    assert_eq!((&swept.outcome["tokens"], &swept.outcome["finalizers"]), (&json!(1), &json!([FINALIZER])));
    assert!(swept.mishaps > 40, "{}", swept.mishaps);
}

#[tokio::test]
async fn a_rotation_survives_every_mishap() {
    let swept = Sweep::new("rotated").run(Infra::leaked).await.unwrap();
    assert_eq!(swept.outcome["tokens"], 1);
    assert!(swept.mishaps > 20, "{}", swept.mishaps);
}

#[tokio::test]
async fn a_clean_up_survives_every_mishap() {
    // Each run spends most of its time waiting for its namespace to go.
    let swept = Sweep::new("torn-down").with_concurrency(10).run(Infra::being_deleted).await.unwrap();
    assert_eq!(swept.outcome, json!({"namespace": false, "published": false}));
    assert!(swept.mishaps > 10, "{}", swept.mishaps);
}
