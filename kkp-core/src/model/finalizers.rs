//! Edits of an object's finalizers, to be saved with an [`Updater`](crate::Updater).

use kube::core::FinalizerExt;
use kube::{Resource, ResourceExt};

use super::cluster::Cluster;

/// Whether the object has this finalizer.
pub fn has(object: &impl Resource, finalizer: &str) -> bool {
    object.has_finalizer(finalizer)
}

/// Adds the finalizer if it is missing, and then sorts the list, as KKP does.
pub fn add(object: &mut impl Resource, finalizer: &str) {
    if object.add_finalizer(finalizer) {
        object.finalizers_mut().sort();
    }
}

/// Removes the finalizer if it is there.
pub fn remove(object: &mut impl Resource, finalizer: &str) {
    // kube would give an object without finalizers an empty list, which counts as a change.
    if object.has_finalizer(finalizer) {
        object.remove_finalizer(finalizer);
    }
}

/// The KKP finalizer, if any is left, whose nodes, load balancers or volumes still live on the Cluster's
/// cloud infrastructure. That must not be removed before they are.
pub fn blocking_cloud_clean_up(cluster: &Cluster) -> Option<&'static str> {
    [
        "kubermatic.k8c.io/delete-nodes",
        "kubermatic.k8c.io/cleanup-in-cluster-lb",
        "kubermatic.k8c.io/cleanup-in-cluster-pv",
    ]
    .into_iter()
    .find(|finalizer| has(cluster, finalizer))
}
