//! The finalizer that is on a Cluster for as long as it may have anything in the infra cluster.

use kkp_core::__private::error::being_deleted;
use kkp_core::{CloudContext, Cluster, Result, finalizers};
use kube::ResourceExt;

/// KKP's finalizer that keeps a Cluster until its infra namespace is deleted.
pub const FINALIZER: &str = "kubermatic.k8c.io/cleanup-kubevirt-namespace";
/// Only older KKP releases add this one.
const CLONER_FINALIZER: &str = "kubermatic.k8c.io/cleanup-kubevirt-cloner-rbac";
/// Where seed and infra are one cluster, the backups are cleaned up from the namespace that we delete.
const BACKUP_FINALIZER: &str = "kubermatic.k8c.io/cleanup-etcdbackupconfigs";

pub(super) struct Guarded {
    pub(super) cluster: Cluster,
    /// Whether the finalizer is new, so that nothing has been built yet.
    pub(super) is_first: bool,
}

/// Adds the finalizer if it is missing.
pub(super) async fn guard(context: &CloudContext, cluster: &Cluster) -> Result<Guarded> {
    if finalizers::has(cluster, FINALIZER) {
        return Ok(Guarded { cluster: cluster.clone(), is_first: false });
    }
    let mut is_first = false;
    let add = |live: &mut Cluster| {
        is_first = !finalizers::has(live, FINALIZER) && live.metadata.deletion_timestamp.is_none();
        if is_first {
            finalizers::add(live, FINALIZER);
        }
    };
    let cluster = context.updater().update(cluster, add).await?;
    refuse_deleted(&cluster)?;
    Ok(Guarded { cluster, is_first })
}

pub(super) fn refuse_deleted(cluster: &Cluster) -> Result<()> {
    match cluster.metadata.deletion_timestamp {
        Some(_) => Err(being_deleted(format_args!("Cluster {}", cluster.name_any()))),
        None => Ok(()),
    }
}

pub(super) fn is_guarded(cluster: &Cluster) -> bool {
    finalizers::has(cluster, FINALIZER) || finalizers::has(cluster, CLONER_FINALIZER)
}

/// Another controller's finalizer that must go before the namespace does.
pub(super) fn blocking(cluster: &Cluster) -> Option<&'static str> {
    let backups = finalizers::has(cluster, BACKUP_FINALIZER).then_some(BACKUP_FINALIZER);
    finalizers::blocking_cloud_clean_up(cluster).or(backups)
}

pub(super) fn release(cluster: &mut Cluster) {
    finalizers::remove(cluster, FINALIZER);
    finalizers::remove(cluster, CLONER_FINALIZER);
}
