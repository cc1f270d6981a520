//! The finalizer that is on a Cluster for as long as it may have anything in the infra cluster.

use kkp_core::__private::error::being_deleted;
use kkp_core::{CloudContext, Cluster, Error, ErrorKind, Result, finalizers};
use kube::ResourceExt;

use crate::desired::placement::{Place, RECORD};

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
    pub(super) is_written: bool,
}

/// Whether the Cluster has the finalizer, and the record of this place.
pub(super) fn is_guarded_in(cluster: &Cluster, place: &Place) -> bool {
    finalizers::has(cluster, FINALIZER) && Place::recorded(cluster).as_ref() == Some(place)
}

/// Adds the finalizer and records the place, before anything is built there.
pub(super) async fn guard(context: &CloudContext, cluster: &Cluster, place: &Place) -> Result<Guarded> {
    if is_guarded_in(cluster, place) {
        return Ok(Guarded { cluster: cluster.clone(), is_first: false, is_written: false });
    }
    let known_record = Place::recorded(cluster);
    let mut is_first = false;
    let mut is_written = false;
    let mut add = |live: &mut Cluster| {
        // A stale view must not replace a record that it does not know of.
        is_written = live.metadata.deletion_timestamp.is_none()
            && Place::recorded(live) == known_record
            && !is_guarded_in(live, place);
        is_first = is_written && !finalizers::has(live, FINALIZER);
        if is_written {
            finalizers::add(live, FINALIZER);
            place.write_to(live);
        }
    };
    let mut guarded = cluster.clone();
    add(&mut guarded);
    // A Cluster that came from the server needs no second read, since the write is conditional.
    let cluster = match &cluster.metadata.resource_version {
        Some(_) => match context.updater().save(cluster, &guarded).await {
            Err(error) if error.kind() == ErrorKind::Conflict => {
                context.updater().update(cluster, add).await?
            }
            outcome => outcome?,
        },
        None => context.updater().update(cluster, add).await?,
    };
    refuse_deleted(&cluster)?;
    if !is_guarded_in(&cluster, place) {
        let message = format!("the annotation {RECORD} of Cluster {} has changed", cluster.name_any());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(Guarded { cluster, is_first, is_written })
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
    cluster.annotations_mut().remove(RECORD);
}
