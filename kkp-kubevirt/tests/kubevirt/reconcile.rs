//! What a pass builds, repairs and leaves alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Namespace;
use kkp_core::{Outcome, Progress, finalizers};
use kkp_kubevirt::resources::DataVolume;
use kkp_kubevirt::{
    CSI_SECRET_NAME, CloudContext, CloudProvider, Cluster, FINALIZER, InfraClient, KubeconfigLoader,
    KubevirtProvider, Seed,
};
use kkp_testkit::{ControlPlane, Crds, conformance_dir, eventually};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};

use crate::fixture::{Fixture, seed_plane, written};

#[tokio::test]
async fn a_first_pass_does_what_it_planned_and_a_second_only_reads() {
    let f = Fixture::new("first").await;
    f.patch(json!({"spec": {"cloud": {"kubevirt": {"vpcName": "vpc-1"}}, "features": {"x": true}}})).await;
    let before = f.cluster().await;
    let plan = f.provider.plan(&f.context(), &before).await.unwrap().done().unwrap();
    assert!(
        f.infra_proxy.take_requests().writes().is_empty() && f.seed_proxy.take_requests().writes().is_empty()
    );

    assert_eq!(f.reconcile().await, plan);
    assert_eq!(f.infra_proxy.take_requests().writes().len(), 13);
    assert_eq!(f.seed_proxy.take_requests().writes().len(), 2);
    let after = f.cluster().await;
    assert!(finalizers::has(&after, FINALIZER));
    assert_eq!(after.spec, before.spec);

    assert_eq!(written(&f.reconcile().await), [""; 0]);
    let second = f.infra_proxy.take_requests();
    assert_eq!((second.len(), second.writes().len(), f.seed_proxy.take_requests().writes().len()), (9, 0, 0));

    let objects = f.objects().await;
    assert_eq!(objects.len(), 12);
    assert_eq!(
        objects["RoleBinding/kubevirt-csi"]["subjects"],
        json!([{"kind": "ServiceAccount", "name": "kubevirt-csi", "namespace": "NS"}])
    );
    let rules = &objects["Role/kubevirt-csi"]["rules"];
    assert_eq!(rules[4]["resources"], json!(["virtualmachines/addvolume", "virtualmachines/removevolume"]));
    assert_eq!(
        rules[6],
        json!({"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get", "list", "watch", "update", "patch"]})
    );
    assert_eq!(
        objects["VirtualMachineInstancetype/standard-8"]["spec"],
        json!({"cpu": {"guest": 8}, "memory": {"guest": "32Gi"}})
    );
    assert_eq!(
        objects["VirtualMachinePreference/sockets-advantage"]["spec"]["cpu"]["preferredCPUTopology"],
        "preferSockets"
    );
    let claim = json!({"storageClassName": "standard", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    assert_eq!(objects["DataVolume/base"]["spec"]["pvc"], claim);
}

#[tokio::test]
async fn the_csi_kubeconfig_works_in_its_own_namespace_only() {
    let f = Fixture::new("csi").await;
    f.reconcile().await;
    let kubeconfig = f.csi_kubeconfig().await.unwrap();
    let driver =
        InfraClient::new(KubeconfigLoader::untrusted().allow_plain_http().load(&kubeconfig).unwrap())
            .await
            .unwrap();
    let own = driver.api::<DataVolume>(&f.namespace).unwrap();
    eventually("the binding to take effect", async || own.get("base").await.ok()).await.unwrap();
    let refusal = driver.api::<DataVolume>("default").unwrap().get("base").await.unwrap_err();
    assert_eq!(kkp_core::Error::from(refusal).http_status(), Some(403));

    // The layout of older client-go, and a key of someone else's, are left alone.
    let older = kubeconfig.replace("users:", "preferences: {}\nusers:");
    let store = async |text: &str| {
        let patch = Patch::Merge(json!({"stringData": {"kubeconfig": text, "other": "kept"}}));
        f.seed_secrets().patch(CSI_SECRET_NAME, &PatchParams::default(), &patch).await.unwrap();
    };
    store(&older).await;
    assert_eq!(written(&f.reconcile().await), [""; 0]);
    store("[broken").await;
    assert_eq!(written(&f.reconcile().await), ["Updated Secret/csi-infra-kubeconfig"]);
    assert_eq!(f.csi_kubeconfig().await.unwrap(), kubeconfig);
    assert_eq!(f.seed_secrets().get(CSI_SECRET_NAME).await.unwrap().data.unwrap()["other"].0, b"kept");

    f.patch(json!({"spec": {"disableCsiDriver": true}})).await;
    assert_eq!(written(&f.reconcile().await), ["Deleted Secret/csi-infra-kubeconfig"]);
    assert_eq!(written(&f.reconcile().await), [""; 0]);
}

#[tokio::test]
async fn edited_and_deleted_objects_are_repaired() {
    let f = Fixture::new("repair").await;
    f.reconcile().await;
    let (objects, kubeconfig) = (f.objects().await, f.csi_kubeconfig().await);
    f.edit("Role", "kubevirt-csi", json!({"rules": []})).await;
    f.edit(
        "RoleBinding",
        "kubevirt-csi",
        json!({"subjects": [{"kind": "ServiceAccount", "name": "kubevirt-csi", "namespace": "default"}]}),
    )
    .await;
    f.edit(
        "NetworkPolicy",
        "cluster-isolation",
        json!({"spec": {"policyTypes": ["Ingress"], "ingress": [{}]}}),
    )
    .await;
    f.edit("VirtualMachineInstancetype", "standard-2", json!({"spec": {"cpu": {"guest": 64}}})).await;
    for (kind, name) in
        [("ServiceAccount", "kubevirt-csi"), ("DataVolume", "base"), ("NetworkPolicy", "monitoring")]
    {
        f.api(kind).delete(name, &DeleteParams::default()).await.unwrap();
    }
    // The token controller may delete the dead token Secret under the first attempt.
    eventually("a pass to succeed", async || f.try_reconcile().await.ok()).await.unwrap();
    assert_eq!(f.objects().await, objects);
    assert_ne!(f.csi_kubeconfig().await, kubeconfig, "the new account has a new token");
    let token = f.api("Secret").get(&f.token_secrets().await[0]).await.unwrap();
    let annotations = token.metadata.annotations.unwrap();
    assert!(annotations.contains_key("kubernetes.io/service-account.uid"));
}

#[tokio::test]
async fn a_binding_to_another_role_is_made_anew() {
    let f = Fixture::new("rebound").await;
    f.reconcile().await;
    let right = f.objects().await["RoleBinding/kubevirt-csi"].clone();
    let bindings = f.api("RoleBinding");
    let mut wrong = bindings.get("kubevirt-csi").await.unwrap();
    wrong.metadata.resource_version = None;
    wrong.data["roleRef"] =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"});
    bindings.delete("kubevirt-csi", &DeleteParams::default()).await.unwrap();
    bindings.create(&kube::api::PostParams::default(), &wrong).await.unwrap();
    assert_eq!(written(&f.reconcile().await), ["Updated RoleBinding/kubevirt-csi"]);
    assert_eq!(f.objects().await["RoleBinding/kubevirt-csi"], right);
}

#[tokio::test]
async fn a_plan_has_the_fields_that_differ_and_no_secret() {
    let f = Fixture::new("reviewed").await;
    f.reconcile().await;
    let token = f.csi_token().await;
    f.edit("VirtualMachineInstancetype", "standard-2", json!({"spec": {"cpu": {"guest": 64}}})).await;
    let other = Patch::Merge(json!({"stringData": {"kubeconfig": "MARKER"}}));
    f.seed_secrets().patch(CSI_SECRET_NAME, &PatchParams::default(), &other).await.unwrap();
    let plan = f.provider.plan(&f.context(), &f.cluster().await).await.unwrap().done().unwrap();
    let printed = format!("{plan:#}");
    assert!(printed.contains("standard-2\n    ~ spec.cpu.guest: 64 -> 2\n"), "{printed}");
    let secret = json!({
        "kind": "Secret",
        "namespace": "cluster-reviewed",
        "name": CSI_SECRET_NAME,
        "outcome": "updated",
        "fields": [{"path": "data.kubeconfig", "before": "(hidden)", "after": "(hidden)"}],
    });
    assert_eq!(json!(plan).as_array().unwrap().last(), Some(&secret));
    assert!(!format!("{plan:?}").contains(&token));
}

#[tokio::test]
async fn a_changed_volume_is_reported_and_a_removed_one_is_kept() {
    let f = Fixture::new("drift").await;
    f.reconcile().await;
    let volumes =
        |list: Value| f.patch(json!({"spec": {"cloud": {"kubevirt": {"preAllocatedDataVolumes": list}}}}));
    volumes(json!([{"name": "base", "url": "gs://images/b", "size": "1Gi", "storageClass": "fast"}])).await;
    assert_eq!(f.reconcile().await.outcome("DataVolume", "base"), Some(&Outcome::Drifted));
    volumes(Value::Null).await;
    assert_eq!(written(&f.reconcile().await), [""; 0]);
    assert!(f.objects().await.contains_key("DataVolume/base"));
}

#[tokio::test]
async fn it_says_what_it_waits_for() {
    let f = Fixture::new("waits").await;
    let awaited = async || match f.provider.reconcile(&f.context(), &f.cluster().await).await.unwrap() {
        Progress::Waiting { on, .. } => on,
        Progress::Done(_) => panic!("it did not wait"),
    };
    f.set_status(json!({"namespaceName": null})).await;
    assert!(awaited().await.contains("status.namespaceName"));
    assert!(f.infra_proxy.requests().is_empty() && f.seed_proxy.requests().is_empty());

    f.set_status(json!({"namespaceName": "not-yet"})).await;
    assert_eq!(awaited().await, "namespace not-yet to be created in the seed");

    let namespaces = Api::<Namespace>::all(f.infra.clone());
    let hold = Patch::Merge(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    namespaces.patch("not-yet", &PatchParams::default(), &hold).await.unwrap();
    namespaces.delete("not-yet", &DeleteParams::default()).await.unwrap();
    assert!(awaited().await.contains("terminating"));
}

#[tokio::test]
async fn missing_crds_are_skipped_and_the_policies_still_written() {
    let mut f = Fixture::on(seed_plane().await, "bare").await;
    f.provider = f.provider.with_presets(true);
    f.set_status(json!({"namespaceName": "bare-new"})).await;
    let report = f.reconcile().await;
    assert_eq!(report.iter().filter(|change| matches!(change.outcome, Outcome::Skipped(_))).count(), 6);
    assert_eq!(report.outcome("NetworkPolicy", "cluster-isolation"), Some(&Outcome::Created));
    f.infra_proxy.take_requests();
    let again = f.provider.reconcile(&f.context(), &f.cluster().await).await.unwrap().done().unwrap();
    assert!(f.infra_proxy.requests().writes().is_empty());
    assert_eq!(again.warnings.iter().filter(|warning| warning.reason == "MissingCRD").count(), 4);
}

#[tokio::test]
async fn presets_are_copied_on_request() {
    let mut f = Fixture::new("presets").await;
    let template = json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstancePreset",
        "metadata": {"name": "large", "namespace": "default", "labels": {"size": "l"}}, "spec": {"selector": {}}});
    ControlPlane::shared().await.unwrap().apply(&template.to_string()).await.unwrap();
    f.provider = f.provider.with_presets(true);
    f.reconcile().await;
    let presets = f.api("VirtualMachineInstancePreset");
    assert_eq!(presets.get("large").await.unwrap().metadata.labels.unwrap()["size"], "l");
    assert_eq!(
        presets.get("kubermatic-standard").await.unwrap().data["spec"]["domain"]["resources"]["limits"]["cpu"],
        "2"
    );
    assert_eq!(written(&f.reconcile().await), [""; 0]);
}

#[tokio::test]
async fn storage_classes_are_defaulted() {
    let mut f = Fixture::new("defaults").await;
    for (name, offered) in [("fast", "true"), ("slow", "false")] {
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "example.com/disk",
            "metadata": {"name": name, "annotations": {"kubevirt-initialization.k8c.io/initialize-sc": offered}}});
        ControlPlane::shared().await.unwrap().apply(&class.to_string()).await.unwrap();
    }
    let classes = json!([{"name": "slow", "zones": ["a"]}, {"name": "absent"}, {"name": "fast"}]);
    let snapshots = json!([{"infraVolumeSnapshotClass": "snap"}]);
    f.datacenter = json!({"infraStorageClasses": classes, "infraVolumeSnapshotClasses": snapshots, "csiDriverOperator": {"overwriteRegistry": "r"}});
    let defaulted = async |f: &Fixture| {
        let mut cluster = f.cluster().await;
        f.provider.default_spec(&f.context(), &mut cluster).await.unwrap();
        json!(cluster.spec.cloud.kubevirt)
    };
    let block = defaulted(&f).await;
    assert_eq!(block["storageClasses"], json!([classes[0], classes[2]]));
    assert_eq!(
        (&block["infraStorageClasses"], &block["volumeSnapshotClasses"]),
        (&json!(["fast"]), &Value::Null)
    );
    assert_eq!(block["csiDriverOperator"]["overwriteRegistry"], "r");

    f.datacenter["namespacedMode"] = json!({"enabled": true});
    let block = defaulted(&f).await;
    assert_eq!((&block["storageClasses"], &block["volumeSnapshotClasses"]), (&classes, &snapshots));
    assert_eq!(f.infra_proxy.requests().len(), 1);
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn the_samples_reconcile_on_both_generations_of_crds() {
    let sample = |name: &str| {
        std::fs::read_to_string(conformance_dir().unwrap().join("samples/kubevirt").join(name)).unwrap()
    };
    for crds in [Crds::Kkp, Crds::Kkp2022] {
        let (seed, infra) = (ControlPlane::start().await.unwrap(), ControlPlane::shared().await.unwrap());
        let ((proxy, access), namespace) =
            (infra.proxy().await.unwrap(), format!("demo-{crds:?}").to_lowercase());
        seed.install(&[crds]).await.unwrap();
        seed.create_namespace("kubermatic").await.unwrap();
        seed.create_namespace(&namespace).await.unwrap();
        seed.apply(&sample("seed.yaml")).await.unwrap();
        seed.apply(
            &sample("cluster.yaml")
                .replace("KUBECONFIG_BASE64", &BASE64_STANDARD.encode(access.kubeconfig())),
        )
        .await
        .unwrap();
        let client = seed.client().unwrap();
        let status =
            Patch::Merge(json!({"status": {"namespaceName": namespace, "address": {"ip": "192.0.2.10"}}}));
        let mut cluster = Api::<Cluster>::all(client.clone())
            .patch_status("demo", &PatchParams::default(), &status)
            .await
            .unwrap();
        let datacenters = Api::<Seed>::namespaced(client.clone(), "kubermatic").get("seed").await.unwrap();
        let context = CloudContext::new(client.clone(), datacenters.datacenter("kv-dc").unwrap().clone());
        let provider =
            KubevirtProvider::new(client).with_loader(KubeconfigLoader::untrusted().allow_plain_http());
        for expected in [(15, 13), (9, 0)] {
            cluster = provider.reconcile(&context, &cluster).await.unwrap().done().unwrap().cluster;
            let seen = proxy.take_requests();
            assert_eq!((seen.len(), seen.writes().len()), expected);
        }
    }
}
