//! The KubeVirt settings of a Cluster and of its datacenter.

use kkp_core::__private::model::check_types;
use kkp_core::cluster::KubevirtCloudSpec;
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Datacenter, Error, Result};
use kube::ResourceExt;

pub(crate) const EGRESS_ISOLATION_POLICY: &str = "cluster-isolation";
pub(crate) const INGRESS_ISOLATION_POLICY: &str = "cluster-isolation-ingress";
pub(crate) const IMPORTER_POLICY: &str = "allow-kubevirt-importer";

pub(crate) fn cloud_block(cluster: &Cluster) -> Result<&KubevirtCloudSpec> {
    cluster.check_types()?;
    let missing = || Error::invalid(format!("Cluster {} has no spec.cloud.kubevirt", cluster.name_any()));
    cluster.spec.cloud.kubevirt.as_ref().ok_or_else(missing)
}

pub(crate) fn datacenter_block(datacenter: &Datacenter) -> Result<&KubevirtDatacenter> {
    check_types(datacenter, "", "the datacenter")?;
    datacenter.spec.kubevirt.as_ref().ok_or_else(|| Error::invalid("the datacenter has no spec.kubevirt"))
}

/// The namespace that all of a datacenter's Clusters share, in namespaced mode.
pub(crate) fn shared_namespace(datacenter: &KubevirtDatacenter) -> Option<&str> {
    let mode = &datacenter.namespaced_mode;
    mode.enabled.then(|| if mode.name.is_empty() { "kubevirt-workload" } else { &mode.name })
}

pub(crate) fn has_default_policies(datacenter: &KubevirtDatacenter) -> bool {
    shared_namespace(datacenter).is_none() && datacenter.enable_default_network_policies != Some(false)
}

/// With the defaults switched off, a custom policy may take the name of one.
pub(super) fn is_default_policy(datacenter: &KubevirtDatacenter, name: &str) -> bool {
    let defaults = [EGRESS_ISOLATION_POLICY, INGRESS_ISOLATION_POLICY, IMPORTER_POLICY];
    has_default_policies(datacenter) && defaults.contains(&name)
}
