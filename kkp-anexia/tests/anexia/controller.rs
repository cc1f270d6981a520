//! The provider under the machine controller.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kkp_anexia::k8s_openapi::api::core::v1::Node;
use kkp_anexia::{AnexiaMachineProvider, Machine, MachineContext, Progress, Result, UserData};
use kkp_core::runtime::{DeletionHook, MachineController};
use kkp_testkit::{
    AnexiaSimulator as Sim, ControlPlane, Fault, Proxy, Request, Rule, Verb, conformance_dir, eventually,
};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

use crate::fixture::{POLL, config, spec};

/// A controller, an Engine and a namespace, all of one name.
struct Fleet {
    name: &'static str,
    engine: Sim,
    api_proxy: Proxy,
    machines: Api<Machine>,
    hook: Gate,
    _running: JoinSet<Result<()>>,
}

#[derive(Clone, Default)]
struct Gate {
    closed: Arc<AtomicBool>,
    asked: Arc<AtomicBool>,
}

#[kkp_core::async_trait]
impl DeletionHook for Gate {
    async fn before_delete(&self, _context: &MachineContext, _machine: &Machine) -> Result<Progress> {
        self.asked.store(true, Ordering::SeqCst);
        Ok(if self.closed.load(Ordering::SeqCst) {
            Progress::waiting("the drain", POLL)
        } else {
            Progress::Done(())
        })
    }
}

impl Fleet {
    async fn start(name: &'static str, poll: Duration) -> Self {
        let (plane, engine, hook) =
            (ControlPlane::shared().await.unwrap(), Sim::start().await.unwrap(), Gate::default());
        plane.create_namespace(name).await.unwrap();
        let (client, mut running) = (plane.client().unwrap(), JoinSet::new());
        let (api_proxy, access) = plane.proxy().await.unwrap();
        let controller =
            MachineController::new(access.client().unwrap(), name, UserData::new("#cloud-config\n"))
                .with_provider(AnexiaMachineProvider::new(client.clone(), config(&engine)).unwrap())
                .with_deletion_hook(hook.clone())
                .with_poll_interval(poll);
        running.spawn(async move { controller.run(std::future::pending()).await });
        Self { name, engine, api_proxy, machines: Api::namespaced(client, name), hook, _running: running }
    }

    async fn add(&self, name: &str, edit: impl FnOnce(&mut Machine)) -> Machine {
        let mut machine = Machine::new(self.name, name, spec().into());
        machine.labels_mut().insert("machine.k8s.io/controller".into(), self.name.into());
        edit(&mut machine);
        self.machines.create(&PostParams::default(), &machine).await.unwrap()
    }

    async fn until(&self, name: &str, holds: impl Fn(&Machine) -> bool + Sync) -> Machine {
        eventually(name, async || self.machines.get(name).await.ok().filter(&holds)).await.unwrap()
    }

    async fn running(&self, name: &str) -> Machine {
        self.until(name, |machine| !machine.status.addresses.is_empty()).await
    }

    async fn delete(&self, name: &str) {
        self.machines.delete(name, &DeleteParams::default()).await.unwrap();
        eventually("the Machine to go", async || {
            self.machines.get_opt(name).await.unwrap().is_none().then_some(())
        })
        .await
        .unwrap();
    }
}

#[tokio::test]
async fn fifty_machines_are_built_side_by_side() {
    let fleet = Fleet::start("fifty", POLL * 10).await;
    // No task ends, so all fifty are ordered while none is finished.
    fleet.engine.set_timing(|timing| timing.task = Duration::from_secs(3600));
    let names: Vec<_> = (0..50).map(|number| format!("m{number}")).collect();
    futures::future::join_all(names.iter().map(|name| fleet.add(name, |_| ()))).await;
    eventually("fifty orders", async || (fleet.engine.vms().len() == 50).then_some(())).await.unwrap();
    fleet.engine.finish_tasks();
    let mut addresses = BTreeSet::new();
    for name in &names {
        addresses.insert(fleet.running(name).await.status.addresses.remove(0).address);
    }
    assert_eq!((addresses.len(), fleet.engine.vms().len()), (50, 50));
    fleet.machines.delete_collection(&DeleteParams::default(), &ListParams::default()).await.unwrap();
    fleet.engine.set_timing(|timing| timing.task = Duration::ZERO);
    let none_left = async || {
        fleet.engine.finish_tasks();
        fleet.machines.list(&ListParams::default()).await.unwrap().items.is_empty().then_some(())
    };
    eventually("no Machine", none_left).await.unwrap();
    assert!(fleet.engine.vms().is_empty());
}

#[tokio::test]
async fn a_poll_costs_no_read_of_the_machine() {
    let fleet = Fleet::start("polls", POLL).await;
    fleet.engine.set_timing(|timing| timing.task = Duration::from_secs(3600));
    let hold_poll = |skipped| {
        let is_poll = |request: &Request| request.path.contains("progress.json");
        fleet.engine.proxy().inject(Rule::new(Fault::Hang).matching(is_poll).after(skipped))
    };
    let first = hold_poll(0);
    fleet.add("polled", |_| ()).await;
    first.hit().await.unwrap();
    // The watch catches up with the last write during the first polls.
    let settled = hold_poll(10);
    first.release();
    settled.hit().await.unwrap();
    fleet.api_proxy.take_requests();
    let later = hold_poll(2);
    settled.release();
    later.hit().await.unwrap();
    let seen = fleet.api_proxy.take_requests();
    assert_eq!((seen.count(Verb::Get), seen.writes().len()), (0, 0), "{seen:?}");
}

#[tokio::test]
async fn machines_of_others_are_left_alone_and_errors_reach_the_status() {
    let fleet = Fleet::start("rules", POLL).await;
    let initializers = "machine-controller.kubermatic.io/initializers";
    let skipped = [
        fleet.add("unlabelled", |machine| machine.metadata.labels = None).await,
        fleet
            .add("initializing", |machine| {
                drop(machine.annotations_mut().insert(initializers.into(), "ipam".into()));
            })
            .await,
        fleet
            .add("elsewhere", |machine| machine.spec.provider_spec.value.cloud_provider = "aws".into())
            .await,
    ];
    fleet
        .add("broken", |machine| machine.spec.provider_spec.value.cloud_provider_spec["cpus"] = "two".into())
        .await;
    let broken = fleet.until("broken", |machine| machine.status.error_reason == "InvalidConfiguration").await;
    assert!(broken.status.error_message.contains("cloudProviderSpec.cpus"));

    let repair =
        Patch::Merge(json!({"spec": {"providerSpec": {"value": {"cloudProviderSpec": {"cpus": 2}}}}}));
    fleet.machines.patch("broken", &PatchParams::default(), &repair).await.unwrap();
    let repaired = fleet.running("broken").await;
    assert_eq!(
        (&*repaired.status.error_message, repaired.finalizers()),
        ("", &["machine-delete-finalizer".into()][..])
    );
    for machine in skipped {
        assert_eq!(fleet.machines.get(&machine.name_any()).await.unwrap(), machine);
    }
    assert_eq!(fleet.engine.vms().len(), 1);
}

#[tokio::test]
async fn a_machine_taken_over_from_go_loses_its_node_after_the_hook() {
    let (fleet, plane) = (Fleet::start("takeover", POLL).await, ControlPlane::shared().await.unwrap());
    plane.apply("{apiVersion: v1, kind: Node, metadata: {name: old-node}}").await.unwrap();
    let vm = fleet.engine.add_vm("123456-old", &["10.20.9.9".parse().unwrap()]);
    let inherit = |machine: &mut Machine| {
        machine.metadata.finalizers =
            Some(vec!["machine-delete-finalizer".into(), "machine-node-delete-finalizer".into()]);
        machine.status = serde_json::from_value(
            json!({"providerStatus": {"instanceID": vm}, "nodeRef": {"name": "old-node"}}),
        )
        .unwrap();
    };
    fleet.add("old", inherit).await;
    fleet.running("old").await;
    fleet.hook.closed.store(true, Ordering::SeqCst);
    let drain = async {
        for _ in 0..2 {
            eventually("the hook", async || fleet.hook.asked.swap(false, Ordering::SeqCst).then_some(()))
                .await
                .unwrap();
        }
        assert!(fleet.engine.proxy().requests().writes().is_empty());
        fleet.hook.closed.store(false, Ordering::SeqCst);
    };
    tokio::join!(fleet.delete("old"), drain);
    assert!(
        fleet.engine.vms().is_empty()
            && Api::<Node>::all(plane.client().unwrap()).get_opt("old-node").await.unwrap().is_none()
    );
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn both_samples_are_built_and_deleted() {
    let fleet = Fleet::start("samples", POLL).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"token": Sim::TOKEN},
        "metadata": {"name": "machine-controller-anexia", "namespace": "kube-system"}});
    ControlPlane::shared().await.unwrap().apply(&secret.to_string()).await.unwrap();
    for (generation, addresses) in [("2020", 1), ("current", 2)] {
        let file = conformance_dir().unwrap().join(format!("samples/anexia/machine-{generation}.yaml"));
        let sample: Machine = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        fleet.add(&sample.name_any(), |machine| machine.spec = sample.spec.clone()).await;
        let running = fleet.running(&sample.name_any()).await;
        assert_eq!(
            (running.status.addresses.len(), &running.spec, fleet.engine.vms().len()),
            (addresses, &sample.spec, 1)
        );
        fleet.delete(&sample.name_any()).await;
        assert!(fleet.engine.vms().is_empty());
    }
}
