//! What a Cluster should have in the infra cluster.
//!
//! Objects that KKP writes too have exactly its content, or the two would overwrite each other.

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kkp_core::ensure::Desired;
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Result};
use serde_json::{Value, json};

use super::build::{object, placed};
use super::placement::{Placement, SHARED_MARK};
use super::policies;
use super::resources::{
    DataVolume, VirtualMachineInstancePreset, VirtualMachineInstancetype, VirtualMachinePreference,
};
use crate::spec::read::cloud_block;
use crate::spec::validation;

/// The name of the CSI driver's account, Role, RoleBinding and token Secret.
pub(crate) const CSI_NAME: &str = "kubevirt-csi";

pub(crate) const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
/// The annotation by which a token Secret names its account.
pub(crate) const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";

pub(crate) struct InfraObjects {
    pub(crate) namespace: Desired,
    pub(crate) account: Desired,
    pub(crate) role: Desired,
    pub(crate) binding: Desired,
    pub(crate) policies: Vec<Desired>,
    pub(crate) instancetypes: Vec<Desired>,
    pub(crate) preferences: Vec<Desired>,
    pub(crate) volumes: Vec<Desired>,
    /// The annotation that marks a policy as this datacenter's.
    pub(crate) policy_owner: String,
    pub(crate) placement: Placement,
}

impl InfraObjects {
    /// `None` until `status.namespaceName` is set.
    pub(crate) fn of(
        datacenter: &KubevirtDatacenter,
        cluster: &Cluster,
        isolate_ingress: bool,
    ) -> Result<Option<Self>> {
        validation::check(datacenter, cluster)?;
        if cluster.status.namespace_name.is_empty() {
            return Ok(None);
        }
        let placement = Placement::of(datacenter, cluster);
        let mut datacenter = placement.settings(datacenter);
        if placement.is_guest() {
            datacenter.custom_network_policies.clear();
            datacenter.disable_default_instance_types = true;
            datacenter.disable_default_preferences = true;
        }
        let namespace = &placement.place.namespace;
        let marks =
            if placement.place.shared { json!({"annotations": {SHARED_MARK: "true"}}) } else { json!({}) };
        let binding = json!({
            "metadata": marks,
            "subjects": [{"kind": "ServiceAccount", "name": CSI_NAME, "namespace": namespace}],
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": CSI_NAME},
        });
        let sizes = [2, 4, 8].into_iter().filter(|_| !datacenter.disable_default_instance_types);
        let instancetype = |cpus| {
            VirtualMachineInstancetype::new(format!("standard-{cpus}"), cpus, format!("{}Gi", cpus * 4))
        };
        let preference =
            (!datacenter.disable_default_preferences).then(VirtualMachinePreference::sockets_advantage);
        let volumes = cloud_block(cluster)?.pre_allocated_data_volumes.iter();
        Ok(Some(Self {
            namespace: object::<Namespace>(None, namespace, json!({})),
            account: object::<ServiceAccount>(Some(namespace), CSI_NAME, json!({})),
            role: object::<Role>(Some(namespace), CSI_NAME, json!({"metadata": marks, "rules": csi_rules()})),
            binding: object::<RoleBinding>(Some(namespace), CSI_NAME, binding),
            policies: policies::desired(&datacenter, cluster, namespace, isolate_ingress),
            instancetypes: sizes.map(|cpus| placed(namespace, instancetype(cpus))).collect(),
            preferences: preference.into_iter().map(|preference| placed(namespace, preference)).collect(),
            volumes: volumes.map(|entry| placed(namespace, DataVolume::from(entry)).create_only()).collect(),
            policy_owner: policies::owner_annotation(&cluster.spec.cloud.dc),
            placement,
        }))
    }

    /// Whether other Clusters use the namespace too.
    pub(crate) fn is_shared(&self) -> bool {
        self.placement.place.shared
    }

    pub(crate) fn into_objects(self) -> Vec<Desired> {
        let access = vec![self.role, self.binding, self.account];
        [vec![self.namespace], self.policies, access, self.instancetypes, self.preferences, self.volumes]
            .concat()
    }
}

/// The VMI presets of a namespace: copies of these templates, and the standard one.
pub(crate) fn vmi_presets(namespace: &str, templates: Vec<VirtualMachineInstancePreset>) -> Vec<Desired> {
    let standard = placed(namespace, VirtualMachineInstancePreset::standard());
    let mut presets: Vec<_> =
        templates.into_iter().map(|template| placed(namespace, template.copy())).collect();
    presets.retain(|copy| copy.name() != standard.name());
    presets.push(standard);
    presets
}

fn csi_rules() -> Value {
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let hotplug = |kind: &str| {
        rule(
            "subresources.kubevirt.io",
            &[&format!("{kind}/addvolume"), &format!("{kind}/removevolume")],
            &["update"],
        )
    };
    json!([
        rule("cdi.kubevirt.io", &["datavolumes"], &["get", "create", "delete"]),
        rule("kubevirt.io", &["virtualmachineinstances"], &["get", "list"]),
        hotplug("virtualmachineinstances"),
        rule("kubevirt.io", &["virtualmachines"], &["get", "list"]),
        hotplug("virtualmachines"),
        rule("snapshot.storage.k8s.io", &["volumesnapshots"], &["get", "create", "delete"]),
        rule("", &["persistentvolumeclaims"], &["get", "list", "watch", "update", "patch"]),
    ])
}
