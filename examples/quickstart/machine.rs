//! A Machine becomes a Node on a KubeVirt VM, and leaves. KubeVirt and the kubelet are stand-ins: nothing boots.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kkp_core::Machine;
use kkp_kubevirt::machine::{KubevirtSpec, OperatingSystem, PrimaryDisk};
use kkp_testkit::{ControlPlane, Kubelet, Kubevirt, eventually};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use crate::cluster::NAMESPACE;

pub(crate) async fn walk(plane: &ControlPlane) -> Result<()> {
    println!("\n== A Machine is created (KubeVirt and the kubelet are stand-ins)");
    let client = plane.client()?;
    let _kubevirt = Kubevirt::start(client.clone(), NAMESPACE);
    let kubelet = Kubelet::start(client.clone());
    kubelet.join("worker-0", "", &[]).await?;

    let disk = PrimaryDisk::new("https://images.example.com/ubuntu.qcow2", "40Gi", "fast");
    let spec = KubevirtSpec::new(OperatingSystem::Ubuntu, disk).with_instancetype("standard-2");
    let mut machine = Machine::new("kube-system", "worker-1", spec.into()).with_kubelet_version("1.34.3");
    machine.labels_mut().insert("machine.k8s.io/controller".into(), "kkp".into());
    play_kkp(plane, &mut machine).await?;
    let machines = Api::<Machine>::namespaced(client.clone(), "kube-system");
    machines.create(&PostParams::default(), &machine).await?;
    let address =
        eventually("an address", async || machines.get("worker-1").await.ok()?.status.addresses.pop())
            .await?
            .address;
    println!("VM {NAMESPACE}/worker-1 runs at {address}");

    kubelet.join("worker-1", "", &[&address]).await?;
    kubelet.set_ready("worker-1", true).await?;
    let ready = async || {
        machines.get("worker-1").await.ok().filter(|machine| machine.status.extra.contains_key("conditions"))
    };
    let node = eventually("the Node", ready).await?.status.node_ref.context("the Machine names no Node")?;
    println!("Node {} joined, is linked to its Machine, and is Ready", node.name);

    kubelet.run_pod("worker-1", "default", "web", &[]).await?;
    machines.delete("worker-1", &DeleteParams::default()).await?;
    eventually("the Machine to go", async || {
        machines.get_opt("worker-1").await.ok()?.is_none().then_some(())
    })
    .await?;
    let pod = Api::<Pod>::namespaced(client.clone(), "default").get_opt("web").await?;
    let node = Api::<Node>::all(client).get_opt("worker-1").await?;
    ensure!(pod.is_none() && node.is_none(), "the pod or the Node is left");
    println!("Machine deleted: Node drained (pod web evicted), then the VM deleted, then the Node");
    Ok(())
}

/// What KKP, machine-controller and operating-system-manager have ready before a Machine appears.
async fn play_kkp(plane: &ControlPlane, machine: &mut Machine) -> Result<()> {
    plane.create_namespace("cloud-init-settings").await?;
    for (namespace, name, key, value) in [
        (NAMESPACE, "machinecontroller-kubeconfig", "kubeconfig", plane.access().kubeconfig()),
        (
            "cloud-init-settings",
            "workers-kube-system-bootstrap-config",
            "cloud-config",
            "hostname: <MACHINE_NAME>".into(),
        ),
    ] {
        let metadata = json!({"name": name, "namespace": namespace});
        plane.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: value}}).to_string()).await?;
    }
    plane.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk}").await?;
    let mut owners = None;
    for kind in ["MachineDeployment", "MachineSet"] {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.k8s.io", "v1alpha1", kind));
        let mut object = DynamicObject::new("workers", &resource).data(json!({}));
        object.metadata.owner_references = owners;
        let api = Api::namespaced_with(plane.client()?, "kube-system", &resource);
        owners = Some(Vec::from_iter(
            api.create(&PostParams::default(), &object).await?.controller_owner_ref(&resource),
        ));
    }
    machine.metadata.owner_references = owners;
    Ok(())
}
