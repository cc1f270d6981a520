//! Reading a Machine's settings, and the VM that follows from them.

use kkp_core::Machine;
use kkp_core::machine::UserData;
use kkp_kubevirt::machine::{Disk, KubevirtSpec, OperatingSystem, PrimaryDisk, Surroundings, manifests};
use kkp_testkit::{ControlPlane, conformance_dir};
use serde_json::{Value, json};

fn machine(block: &Value) -> Machine {
    let value = json!({"cloudProvider": "kubevirt", "operatingSystem": "flatcar", "operatingSystemSpec": {}, "cloudProviderSpec": block});
    let annotations = json!({"cdi.kubevirt.io/x": "1", "note": "n", "kubectl.kubernetes.io/last-applied-configuration": "MARKER"});
    let labels = json!({"pool": "a", "cluster.x-k8s.io/cluster-name": "forged"});
    let metadata =
        json!({"name": "w", "namespace": "kube-system", "labels": labels, "annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"providerSpec": {"value": value}}})).unwrap()
}

fn vm_of(machine: &Machine, surroundings: &Surroundings) -> Value {
    let spec = KubevirtSpec::from_machine(machine).unwrap();
    manifests(machine, &spec, surroundings, &UserData::new("{}")).unwrap().vm.to_json()
}

/// Under `KKP_CONFORMANCE_DIR`, that is against KubeVirt's own schema.
async fn passes_strict_validation(vm: &Value) {
    let plane = ControlPlane::shared().await.unwrap();
    plane
        .kubectl(&["create", "--dry-run=server", "--validate=strict", "--filename=-"], vm.to_string())
        .await
        .unwrap();
}

#[tokio::test]
async fn every_setting_reaches_its_place_in_the_vm() {
    let primary = json!({"size": "40Gi", "storageClassName": "fast", "storageTarget": "pvc", "osImage": "https://images/a",
        "extraHeadersSecretRef": "headers", "dataVolumeSecretRef": "login", "source": "", "extraHeaders": null});
    let block = json!({
        "clusterName": "demo",
        "PROJECTID": {"value": "p"},
        "auth": {"kubeconfig": ""},
        "affinity": {"nodeAffinityPreset": {"type": "Hard", "key": "rack", "values": null}, "podAffinityPreset": ""},
        "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "virtualMachine": {
            "instancetype": null,
            "flavor": {"name": "", "profile": ""},
            "preference": {"name": "sockets-advantage", "kind": "VirtualMachinePreference"},
            "template": {"cpus": "9", "vcpus": {"cores": 2}, "memory": "8Gi", "primaryDisk": primary,
                "secondaryDisks": [{"size": "1Gi", "storageClassName": "bulk", "storageAccessType": ""}]},
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["192.0.2.53"], "options": [{"name": "ndots", "value": "2"}]},
            "evictionStrategy": "LiveMigrate",
            "enableNetworkMultiQueue": false,
            "location": {"zone": "z1"},
            "providerNetwork": {"name": "kubeovn", "vpc": {"name": "v", "subnet": {"name": "s"}}},
        },
    });
    let mut surroundings = Surroundings::new("default");
    surroundings.machine_deployment = Some("workers".into());
    surroundings.shareable_classes.insert("fast".into());
    let vm = vm_of(&machine(&block), &surroundings);

    let labels = json!({"topology.kubernetes.io/zone": "z1", "pool": "a", "kubevirt.io/vm": "w", "md": "workers",
        "cluster.x-k8s.io/cluster-name": "demo", "kubermatic.k8c.io/cluster-id": "demo", "kubermatic.k8c.io/project-id": "p",
        "cluster.x-k8s.io/role": "worker"});
    let annotations = json!({"kubevirt.io/ignitiondata": "{}", "kubevirt.io/placePCIDevicesOnRootComplex": "true", "note": "n",
        "kubevirt.io/allow-pod-bridge-network-live-migration": "true", "ovn.kubernetes.io/allow_live_migration": "true",
        "ovn.kubernetes.io/logical_switch": "s"});
    let claim = |class, mode, size| json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": size}}});
    let download =
        json!({"url": "https://images/a", "secretRef": "login", "secretExtraHeaders": ["headers-w"]});
    let disks = ["datavolumedisk", "cloudinitdisk", "w-secondarydisk0"]
        .map(|name| json!({"name": name, "disk": {"bus": "virtio"}}));
    let in_rack =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]});
    let expected = json!({
        "runStrategy": "Always",
        "preference": {"name": "sockets-advantage", "kind": "VirtualMachinePreference"},
        "dataVolumeTemplates": [
            {"metadata": {"name": "w", "annotations": {"cdi.kubevirt.io/x": "1"}},
                "spec": {"source": {"http": download}, "pvc": claim("fast", "ReadWriteMany", "40Gi")}},
            {"metadata": {"name": "w-secondarydisk0"}, "spec": {"source": {"blank": {}}, "pvc": claim("bulk", "ReadWriteOnce", "1Gi")}},
        ],
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": {
            "domain": {
                "cpu": {"cores": 2},
                "resources": {"requests": {"memory": "8Gi"}, "limits": {"memory": "8Gi"}},
                "devices": {"disks": disks, "interfaces": [{"name": "default", "bridge": {}}], "networkInterfaceMultiqueue": false},
            },
            "volumes": [
                {"name": "datavolumedisk", "dataVolume": {"name": "w"}},
                {"name": "cloudinitdisk", "cloudInitNoCloud": {"secretRef": {"name": "userdata-w"}}},
                {"name": "w-secondarydisk0", "dataVolume": {"name": "w-secondarydisk0"}},
            ],
            "networks": [{"name": "default", "pod": {}}],
            "evictionStrategy": "LiveMigrate",
            "dnsPolicy": "None",
            "dnsConfig": block["virtualMachine"]["dnsConfig"],
            "terminationGracePeriodSeconds": 30,
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": in_rack}},
            "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"md": "workers"}}}],
        }},
    });
    assert_eq!(vm["spec"], expected);
    assert_eq!(vm["metadata"], json!({"name": "w", "namespace": "default", "labels": labels}));
    passes_strict_validation(&vm).await;

    let mut rewritten = machine(&block);
    rewritten.spec.provider_spec.value = KubevirtSpec::from_machine(&rewritten).unwrap().into();
    assert_eq!(vm_of(&rewritten, &surroundings), vm);
}

#[test]
fn every_fault_is_reported_with_its_path_and_without_its_value() {
    let primary = json!({"size": "MARKER", "source": "ftp", "pullMethod": "push", "extraHeaders": ["a: b"], "extraHeadersSecretRef": "h"});
    let block = json!({
        "auth": {"kubeconfig": "not base64: MARKER"},
        "topologySpreadConstraints": [{"maxSkew": "1.5"}],
        "virtualMachine": {"dnsPolicy": "None", "evictionStrategy": "Never", "template": {"vcpus": {"cores": -1}, "memroy": "1Gi", "primaryDisk": primary}},
    });
    let error = KubevirtSpec::from_machine(&machine(&block)).unwrap_err();
    let mut keys: Vec<_> =
        error.violations().iter().map(|fault| fault.path.rsplit('.').next().unwrap()).collect();
    keys.sort_unstable();
    let expected = "cores cpus evictionStrategy extraHeaders kubeconfig maxSkew memory memroy nameservers osImage pullMethod size source storageClassName";
    assert_eq!(keys.join(" "), expected);
    assert!(!format!("{error:?}").contains("MARKER"));
}

#[tokio::test]
async fn the_builder_gives_a_machine_that_the_webhook_and_the_schema_take() {
    let disk = PrimaryDisk::new("docker://images/a", "40Gi", "fast");
    let spec = KubevirtSpec::new(OperatingSystem::Ubuntu, disk)
        .with_instancetype("standard-2")
        .with_disk(Disk::new("1Gi", ""));
    let machine = Machine::new("kube-system", "w", spec.into()).with_kubelet_version("1.34.3");
    assert_eq!(json!(machine.spec)["versions"], json!({"kubelet": "1.34.3"}));
    assert_eq!(json!(machine.spec)["metadata"], json!({"name": "w"}));
    let vm = vm_of(&machine, &Surroundings::new("default"));
    assert_eq!(vm["spec"]["template"]["spec"]["domain"]["resources"], json!({}));
    assert_eq!(vm["spec"]["runStrategy"], "Once");
    passes_strict_validation(&vm).await;
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn the_sample_gives_a_valid_vm() {
    let file = conformance_dir().unwrap().join("samples/kubevirt/machine.yaml");
    let plane = ControlPlane::shared().await.unwrap();
    let as_json = plane
        .kubectl(&["create", "--dry-run=client", "--output=json", "--filename", file.to_str().unwrap()], "")
        .await;
    let vm = vm_of(&serde_json::from_str(&as_json.unwrap()).unwrap(), &Surroundings::new("default"));
    assert_eq!(
        vm["spec"]["instancetype"],
        json!({"name": "standard-4", "kind": "VirtualMachineInstancetype"})
    );
    passes_strict_validation(&vm).await;
}
