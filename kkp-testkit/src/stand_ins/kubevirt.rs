//! Plays KubeVirt's controller.

use std::collections::HashMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

use super::background::repeat;
use crate::sync::lock;

/// A stand-in for KubeVirt in one namespace: each VM whose cloud-init Secret exists gets a running instance with an
/// address, which goes with the VM. Nothing boots.
///
/// ```no_run
/// # fn test(plane: kkp_testkit::ControlPlane) -> kkp_testkit::Result<()> {
/// let kubevirt = kkp_testkit::Kubevirt::start(plane.client()?, "cluster-demo");
/// kubevirt.fail("worker-2", Some("ErrorUnschedulable"));
/// # Ok(()) }
/// ```
///
/// It needs [`Crds::KubevirtVm`](crate::Crds::KubevirtVm).
pub struct Kubevirt {
    player: Arc<Player>,
    _playing: JoinSet<()>,
}

struct Player {
    client: Client,
    namespace: String,
    script: Mutex<Script>,
}

#[derive(Default)]
struct Script {
    boot_time: Duration,
    /// The `printableStatus` of the VMs that do not start, by name.
    failures: HashMap<String, String>,
    /// By the VM's UID.
    first_seen: HashMap<String, Instant>,
}

impl Kubevirt {
    /// Plays until it is dropped.
    pub fn start(client: Client, namespace: impl Into<String>) -> Self {
        let player = Arc::new(Player { client, namespace: namespace.into(), script: Mutex::default() });
        let playing = player.clone();
        Self { player, _playing: repeat(move || playing.clone().round()) }
    }

    /// Sets how long a VM takes to run (no time).
    pub fn set_boot_time(&self, time: Duration) {
        lock(&self.player.script).boot_time = time;
    }

    /// Keeps the VM of this name from starting, with a `printableStatus` such as `DataVolumeError`. `None` lets it start.
    pub fn fail(&self, vm: &str, status: Option<&str>) {
        let failures = &mut lock(&self.player.script).failures;
        match status {
            Some(status) => failures.insert(vm.into(), status.into()),
            None => failures.remove(vm),
        };
    }
}

fn kind(name: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", name))
}

impl Player {
    fn api(&self, name: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &kind(name))
    }

    async fn round(self: Arc<Self>) -> kube::Result<()> {
        let all = ListParams::default();
        let instances = self.api("VirtualMachineInstance").list_metadata(&all).await?;
        let vms = self.api("VirtualMachine").list_metadata(&all).await?;
        for instance in &instances {
            if !vms.iter().any(|vm| {
                instance.owner_references().iter().any(|owner| Some(&owner.uid) == vm.metadata.uid.as_ref())
            }) {
                self.api("VirtualMachineInstance")
                    .delete(&instance.name_any(), &DeleteParams::default())
                    .await?;
            }
        }
        let mut starts = JoinSet::new();
        for vm in
            vms.iter().filter(|vm| instances.iter().all(|instance| instance.name_any() != vm.name_any()))
        {
            let mut script = lock(&self.script);
            let waited =
                script.first_seen.entry(vm.uid().unwrap_or_default()).or_insert_with(Instant::now).elapsed();
            if waited >= script.boot_time {
                starts.spawn(self.clone().boot(vm.name_any(), script.failures.get(&vm.name_any()).cloned()));
            }
        }
        starts.join_all().await.into_iter().collect()
    }

    async fn boot(self: Arc<Self>, name: String, failure: Option<String>) -> kube::Result<()> {
        static LAST_ADDRESS: AtomicU32 = AtomicU32::new(Ipv4Addr::new(10, 244, 0, 1).to_bits());
        if let Some(status) = failure {
            return self.show(&name, &status).await;
        }
        let vm = self.api("VirtualMachine").get(&name).await?;
        let spec = &vm.data["spec"]["template"]["spec"];
        for volume in spec["volumes"].as_array().into_iter().flatten() {
            if let Some(secret) = volume["cloudInitNoCloud"]["secretRef"]["name"].as_str() {
                Api::<Secret>::namespaced(self.client.clone(), &self.namespace).get(secret).await?;
            }
        }
        let address = Ipv4Addr::from_bits(LAST_ADDRESS.fetch_add(1, Ordering::Relaxed) + 1);
        let status = json!({"phase": "Running", "interfaces": [{"name": "default", "ipAddress": address, "ipAddresses": [address]}]});
        let mut instance = DynamicObject::new(&name, &kind("VirtualMachineInstance"))
            .data(json!({"spec": spec, "status": status}));
        instance.metadata.owner_references =
            Some(Vec::from_iter(kube::Resource::controller_owner_ref(&vm, &kind("VirtualMachine"))));
        self.api("VirtualMachineInstance").create(&PostParams::default(), &instance).await?;
        self.show(&name, "Running").await
    }

    async fn show(&self, vm: &str, status: &str) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"status": {"printableStatus": status}}));
        self.api("VirtualMachine").patch_status(vm, &PatchParams::default(), &patch).await.map(drop)
    }
}

impl fmt::Debug for Kubevirt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubevirt").field("namespace", &self.player.namespace).finish_non_exhaustive()
    }
}
