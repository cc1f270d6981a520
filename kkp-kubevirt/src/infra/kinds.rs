//! The kinds that are watched: which of their objects, and what is kept of each.

use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::desired::objects::{ACCOUNT_NAME, CSI_NAME, TOKEN_TYPE};
use crate::desired::policies;
use crate::desired::resources::{
    DataVolume, VirtualMachineInstancePreset, VirtualMachineInstancetype, VirtualMachinePreference,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// A Namespace counts as lying in itself.
    Namespace,
    Role,
    Binding,
    Account,
    Token,
    Policy,
    Instancetype,
    Preference,
    VmiPreset,
    Volume,
    Vm,
    Vmi,
}

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        match self {
            Self::Namespace => ApiResource::erase::<Namespace>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::Binding => ApiResource::erase::<RoleBinding>(&()),
            Self::Account => ApiResource::erase::<ServiceAccount>(&()),
            Self::Token => ApiResource::erase::<Secret>(&()),
            Self::Policy => policies::resource(),
            Self::Instancetype => ApiResource::erase::<VirtualMachineInstancetype>(&()),
            Self::Preference => ApiResource::erase::<VirtualMachinePreference>(&()),
            Self::VmiPreset => ApiResource::erase::<VirtualMachineInstancePreset>(&()),
            Self::Volume => ApiResource::erase::<DataVolume>(&()),
            Self::Vm => ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachine")),
            Self::Vmi => {
                ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachineInstance"))
            }
        }
    }

    /// For a watch of one namespace, or of all.
    pub(super) fn field_selector(self, namespace: Option<&str>) -> Option<String> {
        match self {
            Self::Namespace => namespace.map(|name| format!("metadata.name={name}")),
            Self::Role | Self::Binding | Self::Account => Some(format!("metadata.name={CSI_NAME}")),
            Self::Token => Some(format!("type={TOKEN_TYPE}")),
            _ => None,
        }
    }

    pub(super) fn label_selector(self) -> Option<String> {
        (self == Self::Policy).then(policies::selector)
    }

    /// What a pass compares of the object, or `None` if no pass asks for it.
    ///
    /// It has no `resourceVersion`, so a change that no pass would notice wakes none.
    pub(super) fn essence(self, mut object: Value) -> Option<Value> {
        let is_of_interest = match self {
            Self::Token => object["metadata"]["annotations"][ACCOUNT_NAME] == CSI_NAME,
            Self::Instancetype => object["metadata"]["name"].as_str()?.starts_with("standard-"),
            Self::Preference => object["metadata"]["name"] == "sockets-advantage",
            // The others are the disks of VMs and of the CSI driver.
            Self::Volume => {
                object["spec"]["source"]["http"].is_object()
                    && object["metadata"]["ownerReferences"].is_null()
            }
            _ => true,
        };
        if !is_of_interest {
            return None;
        }
        let mut metadata = object.as_object_mut()?.remove("metadata")?;
        let (kept_metadata, kept): (&[&str], &[&str]) = match self {
            Self::Namespace => (&["deletionTimestamp"], &[]),
            Self::Role => (&["annotations"], &["rules"]),
            Self::Binding => (&["annotations"], &["subjects", "roleRef"]),
            Self::Account => (&["uid", "annotations"], &["secrets"]),
            Self::Token => (&["creationTimestamp", "deletionTimestamp", "labels", "annotations"], &["type"]),
            Self::Policy | Self::VmiPreset => (&["labels", "annotations"], &["spec"]),
            Self::Instancetype | Self::Preference | Self::Volume => (&[], &["spec"]),
            Self::Vm => (&["uid", "creationTimestamp", "deletionTimestamp", "labels"], &[]),
            Self::Vmi => (&["uid", "deletionTimestamp", "ownerReferences"], &[]),
        };
        let parts = self.nested_parts(&object);
        object.as_object_mut()?.retain(|key, _| kept.contains(&key.as_str()));
        let is_kept = |key: &str| ["name", "namespace"].contains(&key) || kept_metadata.contains(&key);
        metadata.as_object_mut()?.retain(|key, _| is_kept(key));
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        object["metadata"] = metadata;
        object.as_object_mut()?.extend(parts.as_object().cloned().unwrap_or_default());
        Some(object)
    }

    /// What is kept of fields that are not kept whole. A VM's template can hold its user data.
    fn nested_parts(self, object: &Value) -> Value {
        let status = &object["status"];
        match self {
            Self::Token => json!({"data": {"token": object["data"]["token"]}}),
            Self::Vm => {
                let volumes = object["spec"]["template"]["spec"]["volumes"].as_array().into_iter().flatten();
                let secrets = volumes
                    .map(|volume| &volume["cloudInitNoCloud"]["secretRef"])
                    .filter(|secret| secret.is_object());
                let volumes: Vec<_> =
                    secrets.map(|secret| json!({"cloudInitNoCloud": {"secretRef": secret}})).collect();
                let spec = json!({"template": {"spec": {"volumes": volumes}}});
                json!({"spec": spec, "status": {"printableStatus": status["printableStatus"]}})
            }
            Self::Vmi => json!({"status": {"phase": status["phase"], "interfaces": status["interfaces"]}}),
            _ => Value::Null,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_pass_compares_is_kept() {
        let import = json!({"source": {"http": {"url": "u"}}});
        let token_of = |account| json!({"name": "t", "annotations": {ACCOUNT_NAME: account}});
        for (kind, object, expected) in [
            (
                Kind::Volume,
                json!({"metadata": {"name": "base", "resourceVersion": "7"}, "spec": import, "status": {}}),
                Some(json!({"metadata": {"name": "base"}, "spec": import})),
            ),
            (Kind::Volume, json!({"metadata": {"name": "pvc-1"}, "spec": {"source": {"blank": {}}}}), None),
            (Kind::Instancetype, json!({"metadata": {"name": "theirs"}}), None),
            (Kind::Token, json!({"metadata": token_of("admin"), "data": {"token": "x"}}), None),
            (
                Kind::Token,
                json!({"metadata": token_of(CSI_NAME), "data": {"token": "x", "ca.crt": "y"}}),
                Some(json!({"metadata": token_of(CSI_NAME), "data": {"token": "x"}})),
            ),
        ] {
            assert_eq!(kind.essence(object), expected, "{kind:?}");
        }
    }
}
