//! A cloud in memory, and a machine controller with a namespace of its own.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kkp_core::machine::{Instance, InstanceStatus, MachineContext, ProviderConfig, UserData};
use kkp_core::runtime::{MachineController, NodeOptions, UserDataSource};
use kkp_core::{Machine, MachineProvider, Progress, Result, async_trait};
use kkp_testkit::{ControlPlane, Kubelet, Proxy, eventually};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinSet;

#[derive(Default)]
pub(super) struct World {
    pub(super) vms: BTreeMap<String, Instance>,
    pub(super) user_data: BTreeMap<String, UserData>,
    pub(super) creations: usize,
    pub(super) polls: usize,
    pub(super) counted: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Cloud(pub(super) Arc<Mutex<World>>);

#[async_trait]
impl MachineProvider for Cloud {
    fn name(&self) -> &'static str {
        "fake"
    }

    async fn validate(&self, _: &MachineContext, _: &Machine) -> Result<()> {
        Ok(())
    }

    async fn get(&self, _: &MachineContext, machine: &Machine) -> Result<Option<Instance>> {
        let mut world = self.0.lock().unwrap();
        world.polls += 1;
        Ok(world.vms.get(&machine.name_any()).cloned())
    }

    async fn create(&self, _: &MachineContext, machine: &Machine, user_data: &UserData) -> Result<Instance> {
        static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(10, 1, 0, 1).to_bits());
        let address = std::net::IpAddr::from(Ipv4Addr::from_bits(NEXT.fetch_add(1, Ordering::Relaxed)));
        let vm = Instance::new(InstanceStatus::Running)
            .with_provider_id(format!("fake://{address}"))
            .with_addresses([address]);
        let mut world = self.0.lock().unwrap();
        world.creations += 1;
        world.vms.insert(machine.name_any(), vm.clone());
        world.user_data.insert(machine.name_any(), user_data.clone());
        Ok(vm)
    }

    async fn clean_up(&self, _: &MachineContext, machine: &Machine) -> Result<Progress> {
        self.0.lock().unwrap().vms.remove(&machine.name_any());
        Ok(Progress::Done(()))
    }

    fn metrics_labels(&self, _: &Machine) -> Result<BTreeMap<String, String>> {
        Ok([("size".into(), "x\"l".into())].into())
    }

    async fn record_metrics(&self, _: &MachineContext, machines: &[Machine]) -> Result<()> {
        self.0.lock().unwrap().counted = machines.iter().map(ResourceExt::name_any).collect();
        Ok(())
    }

    fn replaces_shut_down_vms(&self) -> bool {
        true
    }
}

pub(super) struct Pool {
    pub(super) name: &'static str,
    pub(super) plane: &'static ControlPlane,
    pub(super) proxy: Proxy,
    pub(super) proxied: Client,
    pub(super) cloud: Cloud,
    pub(super) kubelet: Kubelet,
    pub(super) machines: Api<Machine>,
    pub(super) nodes: Api<Node>,
    running: JoinSet<Result<()>>,
}

impl Pool {
    pub(super) async fn new(name: &'static str) -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        plane.create_namespace(name).await.unwrap();
        let client = plane.client().unwrap();
        let kubelet = Kubelet::start(client.clone());
        kubelet.join(&format!("{name}-spare"), "", &[]).await.unwrap();
        let (proxy, access) = plane.proxy().await.unwrap();
        Self {
            name,
            plane,
            proxy,
            proxied: access.client().unwrap(),
            cloud: Cloud::default(),
            kubelet,
            machines: Api::namespaced(client.clone(), name),
            nodes: Api::all(client),
            running: JoinSet::new(),
        }
    }

    pub(super) async fn started(name: &'static str, options: NodeOptions) -> Self {
        let mut pool = Self::new(name).await;
        pool.run(pool.controller(UserData::default()).with_nodes(options));
        pool
    }

    pub(super) fn controller(&self, user_data: impl UserDataSource + 'static) -> MachineController {
        MachineController::new(self.proxied.clone(), self.name, user_data)
            .with_provider(self.cloud.clone())
            .with_poll_interval(Duration::from_millis(100))
    }

    pub(super) fn run(&mut self, controller: MachineController) {
        self.running.spawn(async move { controller.run(std::future::pending()).await });
    }

    pub(super) fn world<T>(&self, look: impl FnOnce(&mut World) -> T) -> T {
        look(&mut self.cloud.0.lock().unwrap())
    }

    pub(super) async fn add(&self, name: &str, edit: impl FnOnce(&mut Machine)) {
        let mut machine =
            Machine::new(self.name, name, ProviderConfig::default().with_cloud_provider("fake"));
        machine.labels_mut().insert("machine.k8s.io/controller".into(), self.name.into());
        edit(&mut machine);
        self.machines.create(&PostParams::default(), &machine).await.unwrap();
    }

    /// The Machine's JSON, once it has a value at this pointer.
    pub(super) async fn has(&self, name: &str, pointer: &str) -> Value {
        let read = async || {
            Some(json!(self.machines.get(name).await.ok()?))
                .filter(|machine| machine.pointer(pointer).is_some())
        };
        eventually(&format!("{pointer} of {name}"), read).await.unwrap()
    }

    pub(super) async fn address_of(&self, name: &str) -> String {
        self.has(name, "/status/addresses/0").await["status"]["addresses"][0]["address"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Adds a Machine, and waits until its Node, of the same name, is linked and Ready.
    pub(super) async fn add_ready(&self, name: &str) {
        self.add(name, |_| ()).await;
        self.kubelet.join(name, "", &[&self.address_of(name).await]).await.unwrap();
        self.kubelet.set_ready(name, true).await.unwrap();
        self.has(name, "/status/conditions/0").await;
    }

    pub(super) async fn delete(&self, name: &str) {
        self.machines.delete(name, &DeleteParams::default()).await.unwrap();
    }

    pub(super) async fn until_gone(&self, name: &str) {
        let is_gone = async || self.machines.get_opt(name).await.unwrap().is_none().then_some(());
        eventually("the Machine to go", is_gone).await.unwrap();
    }

    /// A MachineSet of the MachineDeployment `workers`, as an owner of Machines.
    pub(super) async fn machine_set(&self, revision: &str) -> Value {
        let object = |kind: &str, metadata: Value| json!({"apiVersion": "cluster.k8s.io/v1alpha1", "kind": kind, "metadata": metadata});
        let create = async |kind: &str, metadata: Value| {
            let created = self
                .plane
                .kubectl(&["create", "--filename=-", "--output=json"], object(kind, metadata).to_string())
                .await;
            let created: Value = serde_json::from_str(&created.unwrap()).unwrap();
            json!([{"apiVersion": created["apiVersion"], "kind": kind, "name": created["metadata"]["name"], "uid": created["metadata"]["uid"]}])
        };
        let deployment =
            create("MachineDeployment", json!({"name": "workers", "namespace": self.name})).await;
        let annotations = json!({"machinedeployment.clusters.k8s.io/revision": revision});
        create("MachineSet", json!({"name": "workers-1", "namespace": self.name, "annotations": annotations, "ownerReferences": deployment})).await
    }
}
