//! From user data to a Ready Node, and what happens when the VM is lost.

use std::time::Duration;

use kkp_core::machine::UserData;
use kkp_core::runtime::prometheus_client::{encoding::text, registry::Registry};
use kkp_core::runtime::{ControllerOptions, Metrics, NodeOptions, OsmUserData};
use kkp_testkit::{Kubelet, eventually};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;

use super::fixture::Pool;

#[tokio::test]
async fn a_node_is_linked_and_marked_before_it_is_ready_and_then_the_provider_rests() {
    let pool = Pool::started("links", NodeOptions::new()).await;
    let taint = json!({"key": "dedicated", "effect": "NoSchedule"});
    pool.add("linked", |machine| {
        machine
            .spec
            .extra
            .insert("metadata".into(), json!({"labels": {"pool": "a"}, "annotations": {"note": "b"}}));
        machine.spec.extra.insert("taints".into(), json!([taint]));
    })
    .await;
    let address = pool.address_of("linked").await;
    pool.kubelet.join("linked-node", &format!("FAKE://{address}"), &[]).await.unwrap();
    let machine = pool.has("linked", "/status/nodeRef").await;
    let node = json!(pool.nodes.get("linked-node").await.unwrap());
    assert_eq!(
        machine["status"]["nodeRef"],
        json!({"apiVersion": "v1", "kind": "Node", "name": "linked-node", "uid": node["metadata"]["uid"]})
    );
    assert_eq!(machine["status"]["versions"]["kubelet"], Kubelet::VERSION);
    assert_eq!(
        machine["metadata"]["finalizers"],
        json!(["machine-delete-finalizer", "machine-node-delete-finalizer"])
    );
    assert!(machine["status"]["conditions"].is_null() && machine["spec"]["providerID"].is_null());
    assert_eq!(
        node["metadata"]["labels"],
        json!({"pool": "a", "machine-controller/owned-by": machine["metadata"]["uid"]})
    );
    assert_eq!(
        node["metadata"]["annotations"],
        json!({"note": "b", "cluster.k8s.io/machine": "links/linked"})
    );
    assert!(node["spec"]["taints"].as_array().unwrap().contains(&taint));

    pool.kubelet.set_ready("linked-node", true).await.unwrap();
    let machine = pool.has("linked", "/status/conditions").await;
    assert_eq!(machine["status"]["conditions"], json!([{"type": "Ready", "status": "True"}]));
    let polls = pool.world(|world| world.polls);
    let unlabel = Patch::Merge(json!({"metadata": {"labels": {"pool": null}}}));
    pool.nodes.patch("linked-node", &PatchParams::default(), &unlabel).await.unwrap();
    eventually("the label", async || pool.nodes.get("linked-node").await.ok()?.labels().get("pool").cloned())
        .await
        .unwrap();
    assert_eq!(pool.world(|world| world.polls), polls);
}

#[tokio::test]
async fn a_reused_address_does_not_take_anothers_node_and_addresses_are_never_emptied() {
    let pool = Pool::started("reuses", NodeOptions::new()).await;
    pool.add_ready("first-user").await;
    pool.add("second-user", |_| ()).await;
    let address = pool.address_of("second-user").await;
    let also = Patch::Merge(json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}}));
    pool.nodes.patch_status("first-user", &PatchParams::default(), &also).await.unwrap();
    pool.kubelet.join("reuses-stranger", "fake://another", &[&address]).await.unwrap();
    pool.kubelet.join("second-user", "", &[&address]).await.unwrap();
    assert_eq!(pool.has("second-user", "/status/nodeRef").await["status"]["nodeRef"]["name"], "second-user");

    let polls = pool.world(|world| {
        world.vms.get_mut("second-user").unwrap().addresses.clear();
        world.polls
    });
    eventually("further polls", async || (pool.world(|world| world.polls) > polls + 2).then_some(()))
        .await
        .unwrap();
    assert_eq!(pool.address_of("second-user").await, address);
}

#[tokio::test]
async fn a_lost_vm_is_built_anew_only_once_its_node_is_gone() {
    let pool = Pool::started("loses", NodeOptions::new()).await;
    pool.add_ready("lost-vm").await;
    pool.world(|world| world.vms.clear());
    pool.kubelet.set_ready("lost-vm", false).await.unwrap();
    pool.plane.event("lost-vm", "Warning VMLost").await.unwrap();
    assert_eq!(pool.world(|world| world.creations), 1);
    pool.nodes.delete("lost-vm", &DeleteParams::default()).await.unwrap();
    eventually("another VM", async || (pool.world(|world| world.creations) == 2).then_some(()))
        .await
        .unwrap();
    assert!(pool.machines.get("lost-vm").await.unwrap().status.node_ref.is_none());
}

#[tokio::test]
async fn without_a_cloud_controller_it_sets_provider_ids_and_deletes_the_node_of_a_vm_that_has_shut_down() {
    let pool = Pool::started("in-tree", NodeOptions::new().with_external_cloud_provider(false)).await;
    pool.add_ready("own-id").await;
    let machine = pool.has("own-id", "/spec/providerID").await;
    let expected = format!("kubermatic://fake/{}", machine["metadata"]["uid"].as_str().unwrap());
    assert_eq!(machine["spec"]["providerID"], expected);
    assert_eq!(json!(pool.nodes.get("own-id").await.unwrap())["spec"]["providerID"], expected);

    let taint = json!({"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"});
    pool.nodes
        .patch("own-id", &PatchParams::default(), &Patch::Merge(json!({"spec": {"taints": [taint]}})))
        .await
        .unwrap();
    pool.kubelet.set_ready("own-id", false).await.unwrap();
    eventually("another VM", async || (pool.world(|world| world.creations) == 2).then_some(()))
        .await
        .unwrap();
    assert!(pool.nodes.get_opt("own-id").await.unwrap().is_none());
}

#[tokio::test]
async fn user_data_waits_for_the_secret_of_its_own_revision() {
    let mut pool = Pool::new("osm").await;
    pool.run(pool.controller(OsmUserData::new(pool.proxied.clone())).with_nodes(NodeOptions::new()));
    let owners = pool.machine_set("2").await;
    pool.add("booted", |machine| machine.metadata.owner_references = serde_json::from_value(owners).unwrap())
        .await;
    pool.add("ownerless", |_| ()).await;
    pool.plane.event("ownerless", "no MachineSet owns ownerless").await.unwrap();
    pool.plane.event("booted", "Secret cloud-init-settings/workers-osm-bootstrap-config").await.unwrap();

    pool.plane.create_namespace("cloud-init-settings").await.unwrap();
    let write = async |revision: &str| {
        let metadata = json!({
            "name": "workers-osm-bootstrap-config",
            "namespace": "cloud-init-settings",
            "annotations": {"k8c.io/machine-deployment-revision": revision},
        });
        let content = json!({"cloud-config": format!("hostname: <MACHINE_NAME> # {revision}")});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": content});
        pool.plane.apply(&secret.to_string()).await.unwrap();
    };
    write("1").await;
    pool.plane.event("booted", r#"revision "2" of MachineSet workers-1, not "1""#).await.unwrap();
    write("2").await;
    pool.address_of("booted").await;
    assert_eq!(pool.world(|world| world.user_data["booted"].clone()), UserData::new("hostname: booted # 2"));
}

#[tokio::test]
async fn only_a_machine_that_would_be_replaced_is_deleted_at_the_join_timeout() {
    let pool = Pool::started("times-out", NodeOptions::new().with_join_timeout(Duration::from_secs(1))).await;
    pool.add("on-its-own", |_| ()).await;
    let owners = pool.machine_set("1").await;
    pool.add("replaceable", |machine| {
        machine.metadata.owner_references = serde_json::from_value(owners).unwrap();
    })
    .await;
    pool.until_gone("replaceable").await;
    assert_eq!(pool.world(|world| world.vms.keys().cloned().collect::<Vec<_>>()), ["on-its-own"]);
}

#[tokio::test]
async fn what_cannot_be_served_says_so_and_providers_metrics_are_called() {
    let mut pool = Pool::new("says-so").await;
    let mut registry = Registry::default();
    let options = ControllerOptions::new().with_metrics(Metrics::register(&mut registry));
    pool.run(pool.controller(UserData::default()).with_options(options));
    pool.add("other-cloud", |machine| machine.spec.provider_spec.value.cloud_provider = "aws".into()).await;
    pool.plane
        .event("other-cloud", r#"Warning UnknownProvider: this controller has no provider "aws""#)
        .await
        .unwrap();

    pool.add("resized", |_| ()).await;
    eventually("the count", async || (pool.world(|world| world.counted == ["resized"])).then_some(()))
        .await
        .unwrap();
    let shown = async || {
        let mut encoded = String::new();
        text::encode(&mut encoded, &registry).unwrap();
        encoded.contains(r#"kkp_machines{provider="fake",size="x_l"} 1"#).then_some(())
    };
    eventually("the gauge", shown).await.unwrap();
    pool.address_of("resized").await;
    let resize =
        Patch::Merge(json!({"spec": {"providerSpec": {"value": {"cloudProviderSpec": {"cpus": 8}}}}}));
    pool.machines.patch("resized", &PatchParams::default(), &resize).await.unwrap();
    pool.plane.event("resized", "Warning SpecChangeIgnored").await.unwrap();
    assert!(pool.proxy.requests().iter().all(|request| !request.path.contains("nodes")), "Nodes are opt-in");
}
