//! The machine provider under the shipped rights, with the test kit's stand-in for KubeVirt.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kkp_core::machine::{InstanceStatus, MachineContext, TerminalReason, UserData};
use kkp_core::runtime::{MachineController, NodeOptions};
use kkp_core::{Machine, MachineProvider, MemoryUpdater};
use kkp_kubevirt::KubevirtMachineProvider;
use kkp_kubevirt::kkp_credentials::MemorySecrets;
use kkp_kubevirt::kkp_credentials::config_var::{ConfigVarString, KeyRef};
use kkp_kubevirt::machine::{KubevirtSpec, OperatingSystem, PrimaryDisk};
use kkp_testkit::{ControlPlane, Fault, Kubelet, Kubevirt, Proxy, Rule, Verb, eventually};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

use crate::fixture::{RBAC, limited_kubeconfig, seed_plane};

const USER_DATA: &str = "#cloud-config MARKER";

fn machine_of(name: &str, spec: KubevirtSpec) -> Machine {
    let mut machine = Machine::new("kube-system", name, spec.into());
    machine.metadata.uid = Some(format!("uid-of-{name}"));
    machine
}

struct Site {
    namespace: &'static str,
    plane: &'static ControlPlane,
    proxy: Proxy,
    kubeconfig: String,
    secrets: MemorySecrets,
    updater: Arc<MemoryUpdater<Machine>>,
}

impl Site {
    async fn new(namespace: &'static str) -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        plane.create_namespace(namespace).await.unwrap();
        let zone =
            json!([{"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": ["z1"]}]}]);
        for object in [
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disks"}, "provisioner": "example.com/d", "allowedTopologies": zone}),
            json!({"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "StorageProfile", "metadata": {"name": "disks"},
                "status": {"claimPropertySets": [{"accessModes": ["ReadWriteMany"]}]}}),
            json!({"apiVersion": "instancetype.kubevirt.io/v1beta1", "kind": "VirtualMachineClusterInstancetype", "metadata": {"name": "large"},
                "spec": {"cpu": {"guest": 8}, "memory": {"guest": "8Gi"}}}),
        ] {
            plane.apply(&object.to_string()).await.unwrap();
        }
        let (proxy, kubeconfig) = limited_kubeconfig(RBAC, namespace, None).await;
        let site = Self {
            namespace,
            plane,
            proxy,
            kubeconfig,
            secrets: MemorySecrets::new(),
            updater: Arc::new(MemoryUpdater::new()),
        };
        let probe = machine_of("probe", site.spec());
        eventually("the rights", async || site.provider().get(&site.context(), &probe).await.ok())
            .await
            .unwrap();
        site.proxy.take_requests();
        site
    }

    fn spec(&self) -> KubevirtSpec {
        KubevirtSpec::new(
            OperatingSystem::Ubuntu,
            PrimaryDisk::new("https://images.example.com/a", "10Gi", "disks"),
        )
        .with_instancetype("large")
        .with_cluster_name("ours")
        .with_kubeconfig(BASE64_STANDARD.encode(&self.kubeconfig))
    }

    /// One that remembers nothing, as after a restart.
    fn provider(&self) -> KubevirtMachineProvider {
        KubevirtMachineProvider::new(self.secrets.clone(), self.namespace)
    }

    fn context(&self) -> MachineContext {
        MachineContext::detached(self.updater.clone())
    }

    /// What a controller does.
    async fn ensure(&self, machine: &Machine) -> kkp_core::Result<()> {
        let provider = self.provider();
        if provider.get(&self.context(), machine).await?.is_none() {
            provider.create(&self.context(), machine, &UserData::new(USER_DATA)).await?;
        }
        Ok(())
    }

    async fn clean_up(&self, machine: &Machine) {
        eventually("clean-up", async || {
            self.provider().clean_up(&self.context(), machine).await.unwrap().done()
        })
        .await
        .unwrap();
    }

    fn vms(&self) -> Api<DynamicObject> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachine"));
        Api::namespaced_with(self.plane.client().unwrap(), self.namespace, &kind)
    }

    fn infra_secrets(&self) -> Api<Secret> {
        Api::namespaced(self.plane.client().unwrap(), self.namespace)
    }

    async fn assert_owns(&self, vm: &str, secret: &str, key: &str, content: &str) {
        let stored = self.infra_secrets().get(secret).await.unwrap();
        assert_eq!(Some(&stored.owner_references()[0].uid), self.vms().get(vm).await.unwrap().uid().as_ref());
        assert_eq!(stored.data.unwrap()[key].0, content.as_bytes());
    }
}

#[tokio::test]
async fn a_failure_at_any_request_ends_in_one_vm_with_its_secret() {
    let site = Site::new("vm-sweep").await;
    site.ensure(&machine_of("clean", site.spec())).await.unwrap();
    let requests = site.proxy.take_requests().len();
    assert_eq!(requests, 7, "a look, four look-ups and two writes");
    let vm = site.vms().get("clean").await.unwrap();
    assert_eq!(vm.labels()["topology.kubernetes.io/zone"], "z1");
    assert_eq!(vm.data["spec"]["instancetype"]["kind"], "VirtualMachineClusterInstancetype");
    assert_eq!(
        vm.data["spec"]["dataVolumeTemplates"][0]["spec"]["storage"]["accessModes"],
        json!(["ReadWriteMany"])
    );

    for index in 0..requests {
        for (number, fault) in [Fault::status(503), Fault::LoseReply].into_iter().enumerate() {
            let name = format!("w-{index}-{number}");
            let machine = machine_of(&name, site.spec());
            site.proxy.inject(Rule::new(fault).after(index));
            let error = site.ensure(&machine).await.unwrap_err();
            assert_eq!(error.terminal_reason(), None, "{name}: {error}");
            site.ensure(&machine).await.unwrap();
            site.assert_owns(&name, &format!("userdata-{name}"), "userdata", USER_DATA).await;
        }
    }
}

#[tokio::test]
async fn another_clusters_vm_is_neither_adopted_nor_deleted() {
    let site = Site::new("vm-foreign").await;
    site.ensure(&machine_of("shared-name", site.spec().with_cluster_name("theirs"))).await.unwrap();
    let before = site.vms().get("shared-name").await.unwrap();
    let ours = machine_of("shared-name", site.spec());
    let created = site.provider().create(&site.context(), &ours, &UserData::default()).await;
    for error in [site.ensure(&ours).await.unwrap_err(), created.unwrap_err()] {
        assert!(
            error.to_string().contains("belongs to another cluster") && error.terminal_reason().is_some()
        );
    }
    site.clean_up(&ours).await;
    assert_eq!(site.vms().get("shared-name").await.unwrap(), before);
    site.assert_owns("shared-name", "userdata-shared-name", "userdata", USER_DATA).await;
}

#[tokio::test]
async fn deletion_needs_only_the_kubeconfig_and_headers_stay_out_of_the_vm() {
    let site = Site::new("vm-deletes").await;
    let headers = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": site.namespace},
        "stringData": {"Authorization": "Bearer MARKER\n"}});
    site.plane.apply(&headers.to_string()).await.unwrap();
    site.secrets.insert("kube-system", "names", [("cluster", "ours")]);
    let mut spec = site.spec().with_cluster_name(ConfigVarString::from_secret(KeyRef::new(
        "kube-system",
        "names",
        "cluster",
    )));
    spec.primary_disk.extra_headers_secret = "login".into();
    let mut machine = machine_of("doomed", spec);
    site.ensure(&machine).await.unwrap();
    site.assert_owns("doomed", "headers-doomed", "Authorization", "Authorization: Bearer MARKER").await;
    assert!(!json!(site.vms().get("doomed").await.unwrap()).to_string().contains("MARKER"));

    site.secrets.remove("kube-system", "names");
    site.infra_secrets().delete("login", &DeleteParams::default()).await.unwrap();
    machine.spec.provider_spec.value.cloud_provider_spec["virtualMachine"] = "broken".into();
    site.clean_up(&machine).await;
    assert!(site.vms().get_opt("doomed").await.unwrap().is_none());
}

#[tokio::test]
async fn gos_vm_gets_the_secret_that_it_names_and_a_new_vm_not_the_old_ones() {
    let site = Site::new("vm-takeover").await;
    let machine = machine_of("inherited", site.spec());
    site.ensure(&machine).await.unwrap();
    let mut by_go = site.vms().get("inherited").await.unwrap();
    by_go.metadata = kube::api::ObjectMeta {
        name: Some("by-go".into()),
        labels: by_go.metadata.labels,
        ..Default::default()
    };
    by_go.data["spec"]["template"]["spec"]["volumes"][1]["cloudInitNoCloud"]["secretRef"]["name"] =
        "userdata-by-go-1700000000".into();
    site.vms().create(&PostParams::default(), &by_go).await.unwrap();
    site.ensure(&machine_of("by-go", site.spec())).await.unwrap();
    site.assert_owns("by-go", "userdata-by-go-1700000000", "userdata", USER_DATA).await;

    // The garbage collector may or may not have taken the old Secret by now.
    site.vms().delete("inherited", &DeleteParams::default()).await.unwrap();
    let create =
        async || site.provider().create(&site.context(), &machine, &UserData::new("second")).await.ok();
    assert_eq!(eventually("another VM", create).await.unwrap().status, InstanceStatus::Creating);
    site.assert_owns("inherited", "userdata-inherited", "userdata", "second").await;
}

#[tokio::test]
async fn only_a_bad_spec_and_a_real_404_are_terminal() {
    let site = Site::new("vm-errors").await;
    let missing = site.ensure(&machine_of("w", site.spec().with_instancetype("absent"))).await.unwrap_err();
    assert_eq!(missing.terminal_reason(), Some(TerminalReason::InvalidConfiguration));
    site.proxy
        .inject(Rule::new(Fault::status(403)).matching(|request| request.path.contains("instancetypes")));
    assert_eq!(site.ensure(&machine_of("w", site.spec())).await.unwrap_err().terminal_reason(), None);

    let with_command =
        site.kubeconfig.replace("    token:", "    exec: {command: MARKER, apiVersion: v1}\n    token:");
    let untrusted = machine_of("w", site.spec().with_kubeconfig(BASE64_STANDARD.encode(with_command)));
    let refusal = site.provider().validate(&site.context(), &untrusted).await.unwrap_err();
    assert!(
        refusal.violations()[0].path.ends_with("auth.kubeconfig") && refusal.to_string().contains("exec"),
        "{refusal}"
    );
    assert!(site.proxy.requests().writes().is_empty());
}

#[tokio::test]
async fn under_a_controller_the_watch_brings_the_reason_and_the_address_and_a_ready_machine_costs_nothing() {
    let site = Site::new("vm-watched").await;
    let kubevirt = Kubevirt::start(site.plane.client().unwrap(), site.namespace);
    kubevirt.fail("watched", Some("ErrorUnschedulable"));
    let user_cluster = seed_plane().await;
    user_cluster.install(&[kkp_testkit::Crds::Machine]).await.unwrap();
    let client = user_cluster.client().unwrap();
    let controller = MachineController::new(client.clone(), "", UserData::new(USER_DATA))
        .with_provider(site.provider())
        .with_nodes(NodeOptions::new())
        .with_poll_interval(Duration::from_secs(3600));
    let mut running = JoinSet::new();
    running.spawn(async move { controller.run(std::future::pending()).await });
    let machines = Api::<Machine>::namespaced(client.clone(), "kube-system");
    machines
        .create(&PostParams::default(), &Machine::new("kube-system", "watched", site.spec().into()))
        .await
        .unwrap();
    user_cluster.event("watched", "does not start: its status is ErrorUnschedulable").await.unwrap();

    kubevirt.fail("watched", None);
    eventually("an address", async || machines.get("watched").await.ok()?.status.addresses.pop())
        .await
        .unwrap();
    let kubelet = Kubelet::start(client);
    kubelet.join("watched", "kubevirt://watched", &[]).await.unwrap();
    kubelet.set_ready("watched", true).await.unwrap();
    eventually("readiness", async || {
        machines.get("watched").await.ok()?.status.extra.get("conditions").cloned()
    })
    .await
    .unwrap();
    let seen = site.proxy.take_requests();
    assert_eq!(
        (seen.count(Verb::List), seen.count(Verb::Watch), seen.count(Verb::Create)),
        (2, 2, 2),
        "{seen:?}"
    );
    assert!(seen.count(Verb::Get) <= 5, "{seen:?}");

    machines.delete("watched", &DeleteParams::default()).await.unwrap();
    eventually("the Machine to go", async || {
        machines.get_opt("watched").await.unwrap().is_none().then_some(())
    })
    .await
    .unwrap();
    assert!(site.vms().get_opt("watched").await.unwrap().is_none());
    assert!(!user_cluster.events("watched").await.unwrap().concat().contains("MARKER"));
}
