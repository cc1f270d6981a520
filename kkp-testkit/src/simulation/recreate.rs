//! Deletes an object by force and makes it again, as restoring a backup does: only its UID is new.

use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Result};
use serde_json::json;

/// One that was being deleted is deleted again. One that is gone stays so.
pub(super) async fn recreate(api: &Api<DynamicObject>, name: &str) -> Result<()> {
    let Some(mut copy) = api.get_opt(name).await? else { return Ok(()) };
    let was_being_deleted = copy.metadata.deletion_timestamp.take().is_some();
    copy.metadata.deletion_grace_period_seconds = None;
    copy.metadata.resource_version = None;
    copy.metadata.uid = None;

    let unguard = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    api.patch(name, &PatchParams::default(), &unguard).await?;
    if !was_being_deleted {
        api.delete(name, &DeleteParams::default()).await?;
    }

    let created = api.create(&PostParams::default(), &copy).await?;
    // A status that is a subresource has been dropped.
    if created.data["status"] != copy.data["status"] {
        let status = Patch::Merge(json!({"status": copy.data["status"]}));
        api.patch_status(name, &PatchParams::default(), &status).await?;
    }
    if was_being_deleted {
        api.delete(name, &DeleteParams::default()).await?;
    }
    Ok(())
}
