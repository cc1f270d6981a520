//! Looks up a new VM's surroundings, in one wave of reads.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{OptionFuture, try_join_all};
use futures::try_join;
use kkp_core::__private::api::call;
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::machine::{MachineContext, TerminalReason};
use kkp_core::{Error, ErrorKind, Machine, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};

use super::spec::settings::KubevirtSpec;
use super::spec::vars::text;
use super::vm::metadata::{REGION_LABEL, ZONE_LABEL};
use super::vm::surroundings::Surroundings;
use crate::infra::client::InfraClient;

pub(super) struct LookUp<'a> {
    pub(super) infra: &'a InfraClient,
    pub(super) namespace: &'a str,
}

fn kind(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub(super) fn missing(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, format!("the infra cluster has no {what}"))
        .with_terminal_reason(TerminalReason::InvalidConfiguration)
}

impl LookUp<'_> {
    pub(super) async fn surroundings(
        &self,
        context: &MachineContext,
        machine: &Machine,
        spec: &KubevirtSpec,
    ) -> Result<Surroundings> {
        let instancetype = async {
            let name = spec.instancetype.as_ref().map(|instancetype| &instancetype.name);
            OptionFuture::from(name.map(|name| self.is_cluster_instancetype(name))).await.transpose()
        };
        let (machine_deployment, is_cluster_wide, topology, shareable_classes) = try_join!(
            machine_deployment(context, machine),
            instancetype,
            self.topology(spec),
            self.shareable_classes(spec)
        )?;
        Ok(Surroundings {
            namespace: self.namespace.into(),
            machine_deployment,
            has_cluster_instancetype: is_cluster_wide.unwrap_or_default(),
            topology,
            shareable_classes,
        })
    }

    async fn read(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<DynamicObject>> {
        let api = match namespace {
            Some(namespace) => self.infra.dynamic_api(namespace, resource),
            None => Api::all_with(self.infra.client().clone(), resource),
        };
        found(self.infra.call(format!("read {} {name}", resource.kind), api.get(name)).await)
    }

    async fn is_cluster_instancetype(&self, name: &str) -> Result<bool> {
        for version in ["v1beta1", "v1alpha1"] {
            for (scope, namespace) in [("", Some(self.namespace)), ("Cluster", None)] {
                let resource =
                    kind("instancetype.kubevirt.io", version, &format!("VirtualMachine{scope}Instancetype"));
                if self.read(&resource, namespace, name).await?.is_some() {
                    return Ok(namespace.is_none());
                }
            }
        }
        Err(missing(format_args!("instancetype {name}, in {} or cluster-wide", self.namespace)))
    }

    pub(super) async fn topology(&self, spec: &KubevirtSpec) -> Result<BTreeMap<String, String>> {
        let name = text(&spec.primary_disk.disk.storage_class);
        let class = self.read(&kind("storage.k8s.io", "v1", "StorageClass"), None, name).await?;
        Ok(single_topology(&class.ok_or_else(|| missing(format_args!("StorageClass {name}")))?))
    }

    async fn shareable_classes(&self, spec: &KubevirtSpec) -> Result<BTreeSet<String>> {
        let disks = [&spec.primary_disk.disk].into_iter().chain(&spec.secondary_disks);
        let undecided =
            disks.filter(|disk| text(&disk.access_mode).is_empty()).map(|disk| text(&disk.storage_class));
        let classes: BTreeSet<_> = undecided.filter(|class| !class.is_empty()).collect();
        let resource = kind("cdi.kubevirt.io", "v1beta1", "StorageProfile");
        let reads: Vec<_> = classes.into_iter().map(|class| self.read(&resource, None, class)).collect();
        let profiles = try_join_all(reads).await?;
        Ok(profiles.into_iter().flatten().filter(is_shareable).map(|profile| profile.name_any()).collect())
    }
}

fn is_shareable(profile: &DynamicObject) -> bool {
    let sets = profile.data["status"]["claimPropertySets"].as_array().into_iter().flatten();
    sets.filter_map(|set| set["accessModes"].as_array()).flatten().any(|mode| mode == "ReadWriteMany")
}

/// The region and the zone, as far as the class allows just one of each.
fn single_topology(class: &DynamicObject) -> BTreeMap<String, String> {
    let terms = class.data["allowedTopologies"].as_array().into_iter().flatten();
    let expressions = terms.filter_map(|term| term["matchLabelExpressions"].as_array()).flatten();
    let of_location =
        expressions.filter(|expression| expression["key"] == REGION_LABEL || expression["key"] == ZONE_LABEL);
    let single = |expression: &serde_json::Value| match expression["values"].as_array()?.as_slice() {
        [only] => Some((expression["key"].as_str()?.into(), only.as_str()?.into())),
        _ => None,
    };
    of_location.map_while(single).collect()
}

/// `None` where the chain of owners breaks off, or may not be read.
async fn machine_deployment(context: &MachineContext, machine: &Machine) -> Result<Option<String>> {
    let set = machine
        .owner_references()
        .iter()
        .find(|owner| owner.kind == "MachineSet" && names::is_subdomain(&owner.name));
    let (Some(client), Some(set), Some(namespace)) = (context.client(), set, machine.namespace()) else {
        return Ok(None);
    };
    let api = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        &namespace,
        &kind("cluster.k8s.io", "v1alpha1", "MachineSet"),
    );
    match call(format!("read MachineSet {}", set.name), api.get(&set.name)).await {
        Ok(set) => Ok(set
            .owner_references()
            .iter()
            .find(|owner| owner.kind == "MachineDeployment")
            .map(|owner| owner.name.clone())),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reading_the_topology_stops_at_the_first_choice() {
        for (regions, zones, expected) in [(1, 1, 2), (1, 2, 1), (2, 1, 0)] {
            let expression = |key, count| json!({"key": key, "values": vec!["a"; count]});
            let expressions =
                [expression("other", 2), expression(REGION_LABEL, regions), expression(ZONE_LABEL, zones)];
            let class =
                json!({"metadata": {}, "allowedTopologies": [{"matchLabelExpressions": expressions}]});
            assert_eq!(
                single_topology(&serde_json::from_value(class).unwrap()).len(),
                expected,
                "{regions} {zones}"
            );
        }
    }
}
