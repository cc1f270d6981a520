//! What a stored VM and its instance mean. Nothing here does I/O.

use std::net::IpAddr;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kkp_core::machine::{Instance, InstanceStatus, MachineAddress};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::vm::metadata::CLUSTER_LABEL;

/// Any VM passes through these on its way to running.
const PASSING: [&str; 4] = ["Provisioning", "Starting", "Stopped", "WaitingForVolumeBinding"];
/// After this long, they too are worth a word.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn is_of_cluster(vm: &DynamicObject, cluster_name: &str) -> bool {
    vm.labels().get(CLUSTER_LABEL).is_some_and(|name| name == cluster_name)
}

/// The cloud-init Secret that the VM names.
pub(super) fn named_secret(vm: &DynamicObject) -> Option<&str> {
    let mut volumes = vm.data["spec"]["template"]["spec"]["volumes"].as_array()?.iter();
    volumes.find_map(|volume| volume["cloudInitNoCloud"]["secretRef"]["name"].as_str())
}

/// The UID of the VM that owns an object, if one does.
pub(super) fn owning_vm(object: &DynamicObject) -> Option<&str> {
    let owner = object.owner_references().iter().find(|owner| owner.kind == "VirtualMachine")?;
    Some(&owner.uid)
}

pub(super) fn instance(vm: &DynamicObject, vmi: Option<&DynamicObject>, now: Timestamp) -> Instance {
    let name = vm.name_any();
    let named =
        |status| Instance::new(status).with_name(&name).with_provider_id(format!("kubevirt://{name}"));
    if vm.metadata.deletion_timestamp.is_some() {
        return named(InstanceStatus::Deleting);
    }
    let is_its_own = |vmi: &&DynamicObject| {
        vmi.metadata.deletion_timestamp.is_none()
            && owning_vm(vmi).is_none_or(|uid| Some(uid) == vm.metadata.uid.as_deref())
    };
    let mut instance = match vmi.filter(is_its_own) {
        None => named(InstanceStatus::Creating),
        Some(vmi) => {
            let is_running = vmi.data["status"]["phase"] == "Running";
            named(if is_running { InstanceStatus::Running } else { InstanceStatus::Unknown })
                .with_id(vmi.uid().unwrap_or_default())
                .with_addresses(addresses(vmi))
        }
    };
    if instance.status != InstanceStatus::Running {
        instance.problem = problem(vm, vmi.filter(is_its_own), now);
    }
    instance
}

fn problem(vm: &DynamicObject, vmi: Option<&DynamicObject>, now: Timestamp) -> Option<String> {
    let status = vm.data["status"]["printableStatus"].as_str().unwrap_or_default();
    let phase = vmi.and_then(|vmi| vmi.data["status"]["phase"].as_str()).unwrap_or_default();
    let is_late = vm.creation_timestamp().is_some_and(|created| now.duration_since(created.0) > PATIENCE);
    let subject = format!("VM {}/{}", vm.namespace().unwrap_or_default(), vm.name_any());
    if ["Failed", "Succeeded"].contains(&phase) {
        return Some(format!("{subject} has ended in the phase {phase}, with the status {status:?}"));
    }
    let is_usual = ["", "Running"].contains(&status) || (PASSING.contains(&status) && !is_late);
    (!is_usual).then(|| format!("{subject} does not start: its status is {status}"))
}

fn addresses(vmi: &DynamicObject) -> Vec<MachineAddress> {
    let interfaces = vmi.data["status"]["interfaces"].as_array().into_iter().flatten();
    let texts = interfaces.flat_map(|interface| {
        let further = interface["ipAddresses"].as_array().into_iter().flatten();
        [&interface["ipAddress"]].into_iter().chain(further)
    });
    let is_link_local = |address: &IpAddr| match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    let parsed = texts.filter_map(|text| text.as_str()?.split('/').next()?.parse().ok());
    parsed
        .filter(|address| !is_link_local(address))
        .map(|address| MachineAddress::from(address).with_kind("InternalIP"))
        .collect()
}

#[cfg(test)]
mod tests {
    use InstanceStatus::{Creating, Deleting, Running, Unknown};
    use serde_json::{Value, json};

    use super::*;

    fn object(metadata: &Value, status: &Value) -> DynamicObject {
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    #[test]
    fn the_state_follows_the_vm_and_then_its_own_instance() {
        let live = json!({"name": "w", "uid": "vm"});
        let ending = json!({"name": "w", "deletionTimestamp": "2026-01-01T00:00:00Z"});
        let old = json!({"name": "w", "creationTimestamp": "2020-01-01T00:00:00Z"});
        let anothers = json!({"ownerReferences": [{"apiVersion": "", "kind": "VirtualMachine", "name": "w", "uid": "earlier"}]});
        for (vm, printable, vmi, expected, has_problem) in [
            (&live, "Provisioning", None, Creating, false),
            (&old, "Provisioning", None, Creating, true),
            (&live, "DataVolumeError", None, Creating, true),
            (&live, "ErrorUnschedulable", Some((&live, "Scheduling")), Unknown, true),
            (&live, "Running", Some((&live, "Running")), Running, false),
            (&live, "Stopped", Some((&live, "Failed")), Unknown, true),
            (&live, "", Some((&ending, "Running")), Creating, false),
            (&live, "", Some((&anothers, "Running")), Creating, false),
            (&ending, "", Some((&live, "Running")), Deleting, false),
        ] {
            let vmi = vmi.map(|(metadata, phase)| object(metadata, &json!({"phase": phase})));
            let seen =
                instance(&object(vm, &json!({"printableStatus": printable})), vmi.as_ref(), Timestamp::now());
            assert_eq!((seen.status, seen.problem.is_some()), (expected, has_problem), "{vm} {printable}");
        }
    }

    #[test]
    fn every_address_counts_but_link_local_ones() {
        let interface =
            json!({"ipAddress": "203.0.113.7/24", "ipAddresses": ["fd00::7", "fe80::1", "169.254.0.1", ""]});
        let found = addresses(&object(&json!({}), &json!({"interfaces": [interface]})));
        let internal =
            |address: &str| MachineAddress::default().with_kind("InternalIP").with_address(address);
        assert_eq!(found, [internal("203.0.113.7"), internal("fd00::7")]);
    }
}
