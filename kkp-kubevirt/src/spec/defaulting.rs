//! The storage settings that a Cluster inherits.

use k8s_openapi::api::storage::v1::StorageClass;
use kkp_core::cluster::KubevirtCloudSpec;
use kkp_core::seed::KubevirtDatacenter;
use kube::ResourceExt;

const OFFERED: &str = "kubevirt-initialization.k8c.io/initialize-sc";

/// `existing` is the infra cluster's classes, which are not looked at in namespaced mode.
pub(crate) fn apply(
    block: &mut KubevirtCloudSpec,
    datacenter: &KubevirtDatacenter,
    existing: Option<&[StorageClass]>,
) {
    block.storage_classes.clone_from(&datacenter.infra_storage_classes);
    if let Some(existing) = existing {
        block.storage_classes.retain(|wanted| existing.iter().any(|class| class.name_any() == wanted.name));
        for class in existing
            .iter()
            .filter(|class| class.annotations().get(OFFERED).is_some_and(|value| value == "true"))
        {
            if !block.infra_storage_classes.contains(&class.name_any()) {
                block.infra_storage_classes.push(class.name_any());
            }
        }
    } else {
        block.volume_snapshot_classes.clone_from(&datacenter.infra_volume_snapshot_classes);
    }
    if datacenter.csi_driver_operator.is_some() {
        block.csi_driver_operator.clone_from(&datacenter.csi_driver_operator);
    }
}
