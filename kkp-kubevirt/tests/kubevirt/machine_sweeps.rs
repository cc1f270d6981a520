//! A crash at every write of building and of deleting a Machine's VM, under the machine controller.

use std::future::pending;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kkp_core::Machine;
use kkp_core::machine::UserData;
use kkp_core::runtime::MachineController;
use kkp_kubevirt::KubevirtMachineProvider;
use kkp_kubevirt::kkp_credentials::MemorySecrets;
use kkp_kubevirt::machine::{KubevirtSpec, OperatingSystem, PrimaryDisk};
use kkp_testkit::{ControlPlane, Kubevirt, Proxy, Scenario, Sweep, eventually};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

/// A Machine whose name is also that of its namespace, its VM's namespace and its controller.
struct Worker {
    name: String,
    direct: Client,
    proxied: Client,
    proxies: [Proxy; 2],
    _kubevirt: Kubevirt,
}

impl Worker {
    async fn wanted(name: String) -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        plane.create_namespace(&name).await.unwrap();
        plane.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: swept}, provisioner: example.com/d}").await.unwrap();
        let (own_proxy, own_access) = plane.proxy().await.unwrap();
        let (infra_proxy, infra_access) = plane.proxy().await.unwrap();

        let spec = KubevirtSpec::new(
            OperatingSystem::Ubuntu,
            PrimaryDisk::new("https://images.example.com/a", "10Gi", "swept"),
        )
        .with_size(2, "4Gi")
        .with_cluster_name("ours")
        .with_kubeconfig(BASE64_STANDARD.encode(infra_access.kubeconfig()));
        let mut machine = Machine::new(&name, &name, spec.into());
        machine.labels_mut().insert("machine.k8s.io/controller".into(), name.clone());

        let direct = plane.client().unwrap();
        let worker = Self {
            _kubevirt: Kubevirt::start(direct.clone(), &name),
            name,
            direct,
            proxied: own_access.client().unwrap(),
            proxies: [own_proxy, infra_proxy],
        };
        worker.machines().create(&PostParams::default(), &machine).await.unwrap();
        worker
    }

    async fn being_deleted(name: String) -> Self {
        let worker = Self::wanted(name).await;
        let built = eventually("the VM", async || worker.outcome().await);
        tokio::select! { _ = worker.controller() => panic!("the controller has ended"), built = built => built.unwrap() };
        worker.machines().delete(&worker.name, &DeleteParams::default()).await.unwrap();
        worker
    }

    fn machines(&self) -> Api<Machine> {
        Api::namespaced(self.direct.clone(), &self.name)
    }

    async fn vms(&self) -> Vec<DynamicObject> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachine"));
        Api::namespaced_with(self.direct.clone(), &self.name, &kind)
            .list(&ListParams::default())
            .await
            .unwrap()
            .items
    }
}

impl Scenario for Worker {
    fn proxies(&self) -> Vec<&Proxy> {
        self.proxies.iter().collect()
    }

    fn controller(&self) -> impl Future + Send + 'static {
        let controller =
            MachineController::new(self.proxied.clone(), &self.name, UserData::new("first boot"))
                .with_provider(KubevirtMachineProvider::new(MemorySecrets::new(), &self.name))
                .with_poll_interval(Duration::from_millis(200));
        async move { controller.run(pending()).await }
    }

    async fn outcome(&self) -> Option<Value> {
        let Some(machine) = self.machines().get_opt(&self.name).await.unwrap() else {
            return Some(json!({"vms": self.vms().await.len()}));
        };
        if machine.status.addresses.is_empty() || machine.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let vms = self.vms().await;
        let secrets = Api::<Secret>::namespaced(self.direct.clone(), &self.name)
            .list(&ListParams::default())
            .await
            .unwrap();
        let is_owned = |secret: &Secret| {
            secret
                .owner_references()
                .iter()
                .map(|owner| owner.uid.clone())
                .eq(vms.iter().filter_map(ResourceExt::uid))
        };
        let secrets: Vec<_> =
            secrets.iter().map(|secret| json!([secret.name_any(), is_owned(secret)])).collect();
        Some(json!({"vms": vms.len(), "secrets": secrets, "error": machine.status.error_reason}))
    }

    /// No VM lacks the finalizer that deletes it.
    async fn is_safe(&self) -> bool {
        let machine = self.machines().get_opt(&self.name).await.unwrap();
        machine.is_some_and(|machine| !machine.finalizers().is_empty()) || self.vms().await.is_empty()
    }

    fn object(&self) -> Option<(Api<DynamicObject>, String)> {
        Some((
            Api::namespaced_with(self.direct.clone(), &self.name, &ApiResource::erase::<Machine>(&())),
            self.name.clone(),
        ))
    }
}

#[tokio::test]
async fn building_a_vm_survives_every_mishap() {
    let swept = Sweep::new("vm-built").run(Worker::wanted).await.unwrap();
    assert_eq!(swept.outcome, json!({"vms": 1, "secrets": [["userdata-NAME", true]], "error": ""}));
    assert!(swept.mishaps > 12, "{swept:?}");
}

#[tokio::test]
async fn deleting_a_vm_survives_every_mishap() {
    let swept = Sweep::new("vm-gone").run(Worker::being_deleted).await.unwrap();
    assert_eq!(swept.outcome, json!({"vms": 0}));
    assert!(swept.mishaps > 6, "{swept:?}");
}
