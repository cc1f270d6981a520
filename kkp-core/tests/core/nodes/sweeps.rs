//! A crash at every write of linking a Node, and of draining it.

use k8s_openapi::api::core::v1::Pod;
use kkp_core::Machine;
use kkp_core::machine::{Instance, InstanceStatus, UserData};
use kkp_core::runtime::NodeOptions;
use kkp_testkit::{Proxy, Scenario, Sweep, eventually};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::fixture::Pool;

/// A Machine with its VM and its Node, all named as their pool is.
struct Worker(Pool);

impl Worker {
    async fn joined(name: String) -> Self {
        let pool = Pool::new(name.clone().leak()).await;
        let provider_id = format!("fake://{name}");
        pool.kubelet.join(&name, &provider_id, &[]).await.unwrap();
        pool.kubelet.set_ready(&name, true).await.unwrap();
        pool.add(&name, |_| ()).await;
        pool.world(|world| {
            world.vms.insert(name, Instance::new(InstanceStatus::Running).with_provider_id(provider_id))
        });
        Self(pool)
    }

    async fn being_deleted(name: String) -> Self {
        let worker = Self::joined(name.clone()).await;
        let linked = eventually("the link", async || worker.outcome().await);
        tokio::select! { _ = worker.controller() => panic!("the controller has ended"), linked = linked => linked.unwrap() };
        worker.0.kubelet.run_pod(&name, &name, "web", &[]).await.unwrap();
        worker.0.delete(&name).await;
        worker
    }

    async fn has_pod(&self) -> bool {
        Api::<Pod>::namespaced(self.0.plane.client().unwrap(), self.0.name)
            .get_opt("web")
            .await
            .unwrap()
            .is_some()
    }
}

impl Scenario for Worker {
    fn proxies(&self) -> Vec<&Proxy> {
        vec![&self.0.proxy]
    }

    fn controller(&self) -> impl Future + Send + 'static {
        let controller = self.0.controller(UserData::default()).with_nodes(NodeOptions::new());
        async move { controller.run(std::future::pending()).await }
    }

    async fn outcome(&self) -> Option<Value> {
        let pool = &self.0;
        let machine = pool.machines.get_opt(pool.name).await.unwrap();
        let node = pool.nodes.get_opt(pool.name).await.unwrap();
        let (vms, creations) = pool.world(|world| (world.vms.len(), world.creations));
        let Some(machine) = machine else {
            return Some(json!({"vms": vms, "node": node.is_some(), "pod": self.has_pod().await}));
        };
        if !machine.status.extra.contains_key("conditions") || machine.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let is_owner = node?.labels().get("machine-controller/owned-by") == machine.metadata.uid.as_ref();
        Some(json!({"creations": creations, "node": machine.status.node_ref?.name, "is_owner": is_owner}))
    }

    /// The VM outlives the pod, and the Node the VM.
    async fn is_safe(&self) -> bool {
        let has_node = self.0.nodes.get_opt(self.0.name).await.unwrap().is_some();
        if self.0.world(|world| world.vms.is_empty()) { !self.has_pod().await } else { has_node }
    }

    fn object(&self) -> Option<(Api<DynamicObject>, String)> {
        let kind = ApiResource::erase::<Machine>(&());
        Some((Api::namespaced_with(self.0.plane.client().unwrap(), self.0.name, &kind), self.0.name.into()))
    }
}

#[tokio::test]
async fn a_link_survives_every_mishap() {
    let swept = Sweep::new("link").run(Worker::joined).await.unwrap();
    assert_eq!(swept.outcome, json!({"creations": 0, "node": "NAME", "is_owner": true}));
    assert!(swept.mishaps > 9, "{swept:?}");
}

#[tokio::test]
async fn a_drain_survives_every_mishap() {
    let swept = Sweep::new("drain").run(Worker::being_deleted).await.unwrap();
    assert_eq!(swept.outcome, json!({"vms": 0, "node": false, "pod": false}));
    assert!(swept.mishaps > 12, "{swept:?}");
}
