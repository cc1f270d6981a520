//! Where a custom resource keeps its [`RecentWrites`]: in the name of one entry of `managedFields`.
//!
//! Manifests, diffs and kOps all ignore that list, so the object that its user sees stays as it is.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use serde_json::json;

use crate::recent_writes::RecentWrites;

const PREFIX: &str = "kkp-writes-";

fn writes_in(entry: &ManagedFieldsEntry) -> Option<RecentWrites> {
    entry.manager.as_deref()?.strip_prefix(PREFIX).map(RecentWrites::parse)
}

pub(super) fn read(metadata: &ObjectMeta) -> RecentWrites {
    metadata.managed_fields.iter().flatten().find_map(writes_in).unwrap_or_default()
}

pub(super) fn write(metadata: &mut ObjectMeta, writes: &RecentWrites) {
    let entries = metadata.managed_fields.get_or_insert_default();
    entries.retain(|entry| writes_in(entry).is_none());
    entries.push(ManagedFieldsEntry {
        manager: Some(format!("{PREFIX}{writes}")),
        operation: Some("Update".into()),
        api_version: Some("kops.k8s.io/v1alpha2".into()),
        fields_type: Some("FieldsV1".into()),
        // The server drops an entry without fields. Nobody takes over this one, which does not exist.
        fields_v1: Some(FieldsV1(json!({"f:metadata": {"f:annotations": {"f:kkp-sdk/writes": {}}}}))),
        ..ManagedFieldsEntry::default()
    });
}
