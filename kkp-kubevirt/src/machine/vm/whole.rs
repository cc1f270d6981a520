//! Puts the VirtualMachine and its cloud-init Secret together.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::error::Violations;
use kkp_core::__private::syntax::names;
use kkp_core::ensure::Desired;
use kkp_core::machine::UserData;
use kkp_core::{Error, Machine, Result};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::disks::{storage, user_data_secret};
use super::metadata::{DEPLOYMENT_LABEL, annotations, labels};
use super::scheduling::{affinity, spread};
use super::surroundings::Surroundings;
use crate::desired::build::object;
use crate::infra::kinds::Kind;
use crate::machine::spec::check::check;
use crate::machine::spec::read::subject;
use crate::machine::spec::settings::{KubevirtSpec, OperatingSystem};
use crate::machine::spec::vars::{PATH, is_reference, text};

/// The annotation of the cloud-init Secret that names the Machine.
pub(crate) const MACHINE_UID: &str = "kkp-sdk/machine-uid";

/// The objects of one Machine. Both can hold its user data, which `Debug` does not show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Manifests {
    /// The VirtualMachine.
    pub vm: Desired,
    /// The cloud-init Secret. The VM becomes its owner when it is created.
    pub secret: Desired,
}

/// What the provider creates for a Machine, without any request. The [module](crate::machine) has an example.
///
/// A fault of the spec is `Invalid`, and so is a setting that is still a reference.
pub fn manifests(
    machine: &Machine,
    spec: &KubevirtSpec,
    surroundings: &Surroundings,
    user_data: &UserData,
) -> Result<Manifests> {
    let mut found = Violations::default();
    check_name(machine, spec, &mut found);
    check(spec, &mut found);
    for (path, _) in spec.clone().vars().into_iter().filter(|(_, var)| is_reference(var)) {
        found.unsupported(format!("{PATH}.{path}"), "is a reference: put its value in its place");
    }
    found.finish(subject(machine))?;
    let ignition =
        (spec.operating_system == OperatingSystem::Flatcar).then(|| str::from_utf8(user_data.expose()));
    let ignition =
        ignition.transpose().map_err(|_| Error::invalid("the user data for Flatcar is not UTF-8"))?;
    let secret = cloud_init_secret(
        machine,
        &surroundings.namespace,
        &user_data_secret(&machine.name_any()),
        user_data,
    );
    Ok(Manifests { vm: virtual_machine(machine, spec, surroundings, ignition), secret })
}

/// The name becomes a label's value, and part of each further disk's name.
pub(crate) fn check_name(machine: &Machine, spec: &KubevirtSpec, found: &mut Violations) {
    let name = machine.name_any();
    if !names::is_label_value(&name) || !names::is_subdomain(&name) {
        found.invalid("metadata.name", "must be a name of at most 63 characters");
    } else if let Some(last) = spec.secondary_disks.len().checked_sub(1)
        && !names::is_label(&format!("{name}-secondarydisk{last}"))
    {
        found.invalid(
            "metadata.name",
            format!("with `-secondarydisk{last}` after it, it {}", names::LABEL_RULE),
        );
    }
}

pub(crate) fn cloud_init_secret(
    machine: &Machine,
    namespace: &str,
    name: &str,
    user_data: &UserData,
) -> Desired {
    let mut content = json!({"data": {"userdata": ByteString(user_data.expose().into())}});
    if let Some(uid) = machine.uid() {
        content["metadata"]["annotations"] = json!({MACHINE_UID: uid});
    }
    object::<Secret>(Some(namespace), name, content)
}

fn virtual_machine(
    machine: &Machine,
    spec: &KubevirtSpec,
    surroundings: &Surroundings,
    ignition: Option<&str>,
) -> Desired {
    let name = machine.name_any();
    let labels = labels(machine, spec, surroundings);
    let annotations = annotations(machine, spec, ignition);
    let storage = storage(&name, spec, surroundings, &annotations.boot_disk);
    let mut instance = json!({
        "domain": domain(spec, &storage.volumes),
        "volumes": storage.volumes,
        "networks": [{"name": "default", "pod": {}}],
        "evictionStrategy": spec.eviction_strategy,
        "terminationGracePeriodSeconds": 30,
        "affinity": affinity(&spec.node_affinity),
        "topologySpreadConstraints": spread(&spec.spread_constraints, labels.get(DEPLOYMENT_LABEL).map_or("", String::as_str)),
    });
    if !text(&spec.dns_policy).is_empty() {
        instance["dnsPolicy"] = text(&spec.dns_policy).into();
    }
    if let Some(config) = &spec.dns_config {
        instance["dnsConfig"] = json!(config);
    }
    let mut vm = json!({
        // In a subnet, its address survives a restart.
        "runStrategy": if spec.subnet.is_empty() { "Once" } else { "Always" },
        "dataVolumeTemplates": storage.templates,
        "template": {"metadata": {"labels": labels, "annotations": annotations.template}, "spec": instance},
    });
    if let Some(instancetype) = &spec.instancetype {
        let kind = if surroundings.has_cluster_instancetype {
            "VirtualMachineClusterInstancetype"
        } else {
            "VirtualMachineInstancetype"
        };
        vm["instancetype"] = json!({"name": instancetype.name, "kind": kind});
    }
    if let Some(preference) = &spec.preference {
        vm["preference"] = json!(preference);
    }
    let metadata = json!({"name": name, "namespace": surroundings.namespace, "labels": labels});
    Desired::from_json(Kind::Vm.resource(), json!({"metadata": metadata, "spec": vm}))
}

fn domain(spec: &KubevirtSpec, volumes: &[Value]) -> Value {
    let disks: Value =
        volumes.iter().map(|volume| json!({"name": volume["name"], "disk": {"bus": "virtio"}})).collect();
    let devices = json!({
        "disks": disks,
        "interfaces": [{"name": "default", "bridge": {}}],
        "networkInterfaceMultiqueue": spec.network_multi_queue.value.unwrap_or(true),
    });
    let mut domain = json!({"devices": devices, "resources": {}});
    if spec.instancetype.is_some() {
        return domain;
    }
    let mut size = json!({"memory": text(&spec.memory)});
    if spec.cores > 0 {
        domain["cpu"] = json!({"cores": spec.cores});
    } else {
        size["cpu"] = text(&spec.cpus).into();
    }
    domain["resources"] = json!({"requests": size, "limits": size});
    domain
}
