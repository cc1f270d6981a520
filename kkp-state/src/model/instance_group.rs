//! The InstanceGroup kind.

use std::collections::BTreeMap;

use kkp_core::__private::model::{model, resource};
use kube::api::ObjectMeta;

use super::cluster::FileAsset;

/// The label that names the cluster of an instance group or SSH credential.
pub const CLUSTER_LABEL: &str = "kops.k8s.io/cluster";

model! {
    /// A group of like machines.
    pub struct InstanceGroup {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// The configuration.
        spec: InstanceGroupSpec = "spec",
    }

    /// An instance group's configuration.
    pub struct InstanceGroupSpec {
        /// `Master` (or `ControlPlane`), `Node`, `Bastion` or `APIServer`.
        role: String = "role",
        /// The machine image.
        image: String = "image",
        /// The machine type.
        machine_type: String = "machineType",
        /// The fewest machines. As in kOps' store, a negative size passes validation.
        min_size: Option<i32> = "minSize",
        /// The most machines.
        max_size: Option<i32> = "maxSize",
        /// The highest spot price, as text.
        max_price: String = "maxPrice",
        /// The size of the root volume in GB.
        root_volume_size: Option<i32> = "rootVolumeSize",
        /// The type of the root volume.
        root_volume_type: String = "rootVolumeType",
        /// Whether the root volume is encrypted.
        root_volume_encryption: Option<bool> = "rootVolumeEncryption",
        /// Whether machines get a public address.
        associate_public_ip: Option<bool> = "associatePublicIp",
        /// The names of the cluster's subnets to use.
        subnets: Vec<String> = "subnets",
        /// The zones to use.
        zones: Vec<String> = "zones",
        /// Labels for the Nodes.
        node_labels: BTreeMap<String, String> = "nodeLabels",
        /// Tags for cloud resources.
        cloud_labels: BTreeMap<String, String> = "cloudLabels",
        /// Taints, each `key=value:Effect`.
        taints: Vec<String> = "taints",
        /// Further security groups.
        additional_security_groups: Vec<String> = "additionalSecurityGroups",
        /// Files to put on the machines.
        file_assets: Vec<FileAsset> = "fileAssets",
        /// Kernel settings, each `name=value`.
        sysctl_parameters: Vec<String> = "sysctlParameters",
    }
}

resource!(
    InstanceGroup,
    "kops.k8s.io",
    "v1alpha2",
    "InstanceGroup",
    "instancegroups",
    NamespaceResourceScope
);

impl InstanceGroup {
    pub(crate) fn is_control_plane(&self) -> bool {
        ["Master", "ControlPlane"].contains(&self.spec.role.as_str())
    }

    /// A group with this name and spec.
    pub fn new(name: impl Into<String>, spec: InstanceGroupSpec) -> Self {
        Self::named(name.into()).with_spec(spec)
    }
}
