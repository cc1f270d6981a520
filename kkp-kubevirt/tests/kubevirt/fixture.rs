//! A Cluster with a seed and an infra cluster, each behind a proxy.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec, PreAllocatedDataVolume};
use kkp_kubevirt::{
    CSI_SECRET_NAME, CloudContext, CloudProvider, Cluster, KubeconfigLoader, KubevirtProvider, Reconciled,
    Report, Result,
};
use kkp_testkit::{ControlPlane, Crds, Proxy, eventually};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// A server with KKP's CRDs and none of KubeVirt's.
pub(crate) async fn seed_plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::start().await.unwrap();
        plane.install(&[Crds::Kkp]).await.unwrap();
        plane.create_namespace("kubermatic").await.unwrap();
        plane
    };
    PLANE.get_or_init(start).await
}

pub(crate) struct Fixture {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) seed: Client,
    pub(crate) infra: Client,
    pub(crate) seed_proxy: Proxy,
    pub(crate) infra_proxy: Proxy,
    pub(crate) provider: KubevirtProvider,
    /// The datacenter's `spec.kubevirt`.
    pub(crate) datacenter: Value,
    pub(crate) proxied_seed: Client,
}

impl Fixture {
    pub(crate) async fn new(name: &str) -> Self {
        Self::on(ControlPlane::shared().await.unwrap(), name).await
    }

    /// Sets the kubeconfig in the Cluster.
    pub(crate) async fn use_kubeconfig(&self, kubeconfig: &str) {
        self.patch(json!({"spec": {"cloud": {"kubevirt": {"kubeconfig": kubeconfig}}}})).await;
    }

    pub(crate) async fn csi_token(&self) -> String {
        let kubeconfig = self.csi_kubeconfig().await.unwrap();
        kubeconfig.split_once("token: ").unwrap().1.trim().to_owned()
    }

    /// Asks the infra cluster's store, since the server remembers a deleted token for some seconds.
    pub(crate) async fn is_published_token_stored(&self) -> bool {
        let published = json!(k8s_openapi::ByteString(self.csi_token().await.into()));
        let secrets = self.api("Secret").list(&ListParams::default()).await.unwrap();
        secrets.iter().any(|secret| secret.data["data"]["token"] == published)
    }

    pub(crate) async fn namespace_lives(&self) -> bool {
        let namespace = Api::<Namespace>::all(self.infra.clone()).get_opt(&self.namespace).await.unwrap();
        namespace.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_none())
    }

    /// Applies a Seed of this Cluster's name, with its datacenter.
    pub(crate) async fn add_seed(&self) {
        let seed = json!({
            "apiVersion": "kubermatic.k8c.io/v1", "kind": "Seed", "metadata": {"name": self.name, "namespace": "kubermatic"},
            "spec": {"kubeconfig": {"name": "unused"}, "datacenters": {"kv-dc": {"spec": {"kubevirt": self.datacenter}}}},
        });
        seed_plane().await.apply(&seed.to_string()).await.unwrap();
    }

    /// The names of the infra namespace's Secrets.
    pub(crate) async fn token_secrets(&self) -> Vec<String> {
        self.api("Secret")
            .list(&ListParams::default())
            .await
            .unwrap()
            .iter()
            .map(ResourceExt::name_any)
            .collect()
    }

    pub(crate) async fn on(infra: &ControlPlane, name: &str) -> Self {
        let (seed, namespace) = (seed_plane().await, format!("cluster-{name}"));
        let ((seed_proxy, seed_access), (infra_proxy, access)) =
            (seed.proxy().await.unwrap(), infra.proxy().await.unwrap());
        let volume =
            PreAllocatedDataVolume::new("base", "https://images.example.com/a.qcow2", "10Gi", "standard");
        let block = KubevirtCloudSpec::default()
            .with_kubeconfig(access.kubeconfig())
            .with_pre_allocated_data_volumes([volume]);
        let cluster = Cluster::new(name, "1.34.3", CloudSpec::kubevirt("kv-dc", block));
        Api::all(seed.client().unwrap()).create(&PostParams::default(), &cluster).await.unwrap();
        seed.create_namespace(&namespace).await.unwrap();
        let proxied_seed = seed_access.client().unwrap();
        let provider = KubevirtProvider::new(proxied_seed.clone())
            .with_loader(KubeconfigLoader::untrusted().allow_plain_http());
        // Without `policyTypes` and `protocol`, which the server fills in.
        let monitoring =
            json!({"podSelector": {"matchLabels": {}}, "ingress": [{"ports": [{"port": 9100}], "from": []}]});
        let fixture = Self {
            name: name.into(),
            seed: seed.client().unwrap(),
            infra: infra.client().unwrap(),
            provider: provider.with_timeout(Duration::from_secs(60)),
            datacenter: json!({"customNetworkPolicies": [{"name": "monitoring", "spec": monitoring}]}),
            namespace,
            seed_proxy,
            infra_proxy,
            proxied_seed,
        };
        fixture
            .set_status(json!({"namespaceName": fixture.namespace, "address": {"ip": "192.0.2.10"}}))
            .await;
        fixture
    }

    pub(crate) fn clusters(&self) -> Api<Cluster> {
        Api::all(self.seed.clone())
    }

    pub(crate) async fn cluster(&self) -> Cluster {
        self.clusters().get(&self.name).await.unwrap()
    }

    pub(crate) async fn patch(&self, patch: Value) {
        self.clusters().patch(&self.name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub(crate) async fn set_status(&self, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.clusters().patch_status(&self.name, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(crate) fn context(&self) -> CloudContext {
        CloudContext::new(
            self.proxied_seed.clone(),
            serde_json::from_value(json!({"spec": {"kubevirt": self.datacenter}})).unwrap(),
        )
    }

    pub(crate) async fn try_reconcile(&self) -> Result<Report> {
        Ok(self.try_pass().await?.report)
    }

    pub(crate) async fn reconcile(&self) -> Report {
        self.try_reconcile().await.unwrap()
    }

    pub(crate) async fn clean_up(&self) -> Result<Report> {
        Ok(self.provider.clean_up(&self.context(), &self.cluster().await).await?.done().unwrap().report)
    }

    pub(crate) fn api(&self, kind: &str) -> Api<DynamicObject> {
        let (group, version, plural) = KINDS.iter().find(|(name, _)| *name == kind).unwrap().1;
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Api::namespaced_with(self.infra.clone(), &self.namespace, &resource)
    }

    pub(crate) async fn edit(&self, kind: &str, name: &str, patch: Value) {
        self.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// The content of each infra object by `Kind/name`, without what differs between Clusters.
    pub(crate) async fn objects(&self) -> BTreeMap<String, Value> {
        let mut all = BTreeMap::new();
        for (kind, _) in KINDS {
            for mut object in self.api(kind).list(&ListParams::default()).await.unwrap() {
                // Tokens differ, and so do their names if the first pass was cut short.
                object.data.as_object_mut().unwrap().retain(|key, _| key != "data" && key != "secrets");
                let name = object.name_any();
                let name = name.split("-token-").next().unwrap();
                let content = object.data.to_string().replace(&self.namespace, "NS");
                all.insert(format!("{kind}/{name}"), serde_json::from_str(&content).unwrap());
            }
        }
        all.remove("ServiceAccount/default");
        all
    }

    pub(crate) async fn try_pass(&self) -> Result<Reconciled> {
        Ok(self.provider.reconcile(&self.context(), &self.cluster().await).await?.done().unwrap())
    }

    pub(crate) fn seed_secrets(&self) -> Api<Secret> {
        Api::namespaced(self.seed.clone(), &format!("cluster-{}", self.name))
    }

    pub(crate) async fn csi_kubeconfig(&self) -> Option<String> {
        let secret = self.seed_secrets().get_opt(CSI_SECRET_NAME).await.unwrap()?;
        Some(String::from_utf8(secret.data.unwrap()["kubeconfig"].0.clone()).unwrap())
    }
}

const KINDS: [(&str, (&str, &str, &str)); 9] = [
    ("Role", ("rbac.authorization.k8s.io", "v1", "roles")),
    ("RoleBinding", ("rbac.authorization.k8s.io", "v1", "rolebindings")),
    ("ServiceAccount", ("", "v1", "serviceaccounts")),
    ("Secret", ("", "v1", "secrets")),
    ("NetworkPolicy", ("networking.k8s.io", "v1", "networkpolicies")),
    ("DataVolume", ("cdi.kubevirt.io", "v1beta1", "datavolumes")),
    ("VirtualMachineInstancetype", ("instancetype.kubevirt.io", "v1beta1", "virtualmachineinstancetypes")),
    ("VirtualMachinePreference", ("instancetype.kubevirt.io", "v1beta1", "virtualmachinepreferences")),
    ("VirtualMachineInstancePreset", ("kubevirt.io", "v1", "virtualmachineinstancepresets")),
];

pub(crate) fn written(report: &Report) -> Vec<String> {
    report.writes().map(|change| format!("{:?} {}/{}", change.outcome, change.kind, change.name)).collect()
}

pub(crate) async fn signs_in(token: &str) -> bool {
    let access = ControlPlane::shared().await.unwrap().access().with_token(token);
    access.client().unwrap().list_core_api_versions().await.is_ok()
}

/// The server remembers a token for some seconds.
pub(crate) async fn until_refused(token: &str) {
    eventually("the token to be refused", async || (!signs_in(token).await).then_some(())).await.unwrap();
}

/// A kubeconfig through a new proxy, for an account with the rules of this RBAC file, in one namespace or in all.
pub(crate) async fn limited_kubeconfig(rbac: &str, account: &str, only_in: Option<&str>) -> (Proxy, String) {
    let plane = ControlPlane::shared().await.unwrap();
    let mut rbac = rbac.replace("kkp-infra", account);
    if let Some(namespace) = only_in {
        plane.create_namespace(namespace).await.unwrap();
        rbac = rbac.replace("kind: ClusterRole", "kind: Role").replace(
            &format!("metadata: {{name: {account}}}"),
            &format!("metadata: {{name: {account}, namespace: {namespace}}}"),
        );
    }
    plane.apply(&rbac).await.unwrap();
    let token = plane.kubectl(&["create", "token", account, "--namespace=kube-system"], "").await.unwrap();
    let (proxy, access) = plane.proxy().await.unwrap();
    (proxy, access.with_token(token.trim()).kubeconfig())
}

pub(crate) const RBAC: &str = include_str!("../../../examples/operator/rbac-infra.yaml");
/// The rights that the first release shipped.
pub(crate) const FIRST_RBAC: &str = include_str!("../rbac-infra-v1.yaml");
