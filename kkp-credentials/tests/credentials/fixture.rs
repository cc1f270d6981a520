//! The Clusters, Secrets and servers that the tests share.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::cluster::CloudSpec;
use kkp_core::runtime::{ControllerOptions, Readiness};
use kkp_credentials::{
    Cluster, CredentialNamespaces, CredentialsController, CredentialsManager, MIRROR_NAME,
};
use kkp_testkit::{ControlPlane, Proxy, Request, Verb, eventually};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinSet;

/// A test's own corner of the shared server: `home` is its credentials namespace and its worker name.
pub(crate) struct Shard {
    pub(crate) home: &'static str,
    pub(crate) plane: &'static ControlPlane,
    pub(crate) proxy: Proxy,
    pub(crate) clusters: Api<Cluster>,
    pub(crate) manager: CredentialsManager,
    proxied: Client,
}

impl Shard {
    pub(crate) async fn new(home: &'static str) -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        plane.create_namespace(home).await.unwrap();
        let (proxy, access) = plane.proxy().await.unwrap();
        let proxied = access.client().unwrap();
        let manager =
            CredentialsManager::new(proxied.clone()).with_namespaces(CredentialNamespaces::new(home));
        Self { home, plane, proxy, clusters: Api::all(plane.client().unwrap()), manager, proxied }
    }

    pub(crate) fn controller(&self, readiness: Readiness) -> CredentialsController {
        let options = ControllerOptions::new().with_worker_name(self.home).with_readiness(readiness);
        CredentialsController::new(self.proxied.clone())
            .with_namespaces(CredentialNamespaces::new(self.home))
            .with_options(options)
    }

    /// Starts a controller, which runs until the result is dropped.
    pub(crate) async fn start(&self) -> JoinSet<kkp_core::Result<()>> {
        self.start_with(|controller| controller).await
    }

    pub(crate) async fn start_with(
        &self,
        change: impl FnOnce(CredentialsController) -> CredentialsController,
    ) -> JoinSet<kkp_core::Result<()>> {
        let (readiness, mut running) = (Readiness::new(), JoinSet::new());
        let controller = change(self.controller(readiness.clone()));
        running.spawn(async move { controller.run(std::future::pending()).await });
        eventually("readiness", async || readiness.is_ready().then_some(())).await.unwrap();
        running
    }

    pub(crate) async fn add(&self, name: &str, provider: &str, block: Value) -> Cluster {
        self.add_cluster(Cluster::new(name, "1.34.3", CloudSpec::new("dc", provider, block))).await
    }

    pub(crate) fn label(&self, cluster: &mut Cluster) {
        cluster.labels_mut().extend([
            ("project-id".into(), "sample-project".into()),
            ("worker-name".into(), self.home.into()),
        ]);
    }

    /// With its namespace, as KKP would make it.
    pub(crate) async fn add_cluster(&self, mut cluster: Cluster) -> Cluster {
        let (name, namespace) = (cluster.name_any(), format!("cluster-{}", cluster.name_any()));
        self.plane.create_namespace(&namespace).await.unwrap();
        self.label(&mut cluster);
        self.clusters.create(&PostParams::default(), &cluster).await.unwrap();
        self.clusters
            .patch_status(
                &name,
                &PatchParams::default(),
                &Patch::Merge(json!({"status": {"namespaceName": namespace}})),
            )
            .await
            .unwrap()
    }

    pub(crate) async fn patch(&self, name: &str, patch: Value) -> Cluster {
        self.clusters.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap()
    }

    pub(crate) async fn set_inline(&self, name: &str, provider: &str, block: Value) -> Cluster {
        self.patch(name, json!({"spec": {"cloud": {provider: block}}})).await
    }

    pub(crate) async fn cloud(&self, name: &str) -> Value {
        json!(self.clusters.get(name).await.unwrap().spec.cloud)
    }

    pub(crate) fn secrets(&self, namespace: &str) -> Api<Secret> {
        Api::namespaced(self.plane.client().unwrap(), namespace)
    }

    pub(crate) async fn put(&self, namespace: &str, name: &str, data: Value) {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "stringData": data,
        });
        self.plane.apply(&secret.to_string()).await.unwrap();
    }

    /// A Secret's data as text, or null.
    pub(crate) async fn data(&self, namespace: &str, name: &str) -> Value {
        let Some(secret) = self.secrets(namespace).get_opt(name).await.unwrap() else { return Value::Null };
        secret
            .data
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, String::from_utf8(value.0).unwrap()))
            .collect()
    }

    pub(crate) async fn mirrored(&self, cluster: &str, expected: &Value) {
        let namespace = format!("cluster-{cluster}");
        eventually(&format!("{expected} in {namespace}"), async || {
            (self.data(&namespace, MIRROR_NAME).await == *expected).then_some(())
        })
        .await
        .unwrap();
    }

    pub(crate) fn reference(&self, name: &str) -> Value {
        json!({"credentialsReference": {"namespace": self.home, "name": name}})
    }
}

pub(crate) fn verbs(requests: &[Request]) -> Vec<Verb> {
    requests.iter().map(|request| request.verb).collect()
}
