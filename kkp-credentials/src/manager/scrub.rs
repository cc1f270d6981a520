//! Decides what a migration removes from the Cluster. Nothing here does I/O.

use kkp_core::__private::model::{Field as _, to_json};
use kkp_core::Cluster;
use kkp_core::cluster::{CloudSpec, CredentialsReference};
use kube::ResourceExt;
use serde_json::Value;

use crate::providers::block::Block;
use crate::providers::field::{Field, Rule};
use crate::providers::table::PROVIDERS;
use crate::source::data::SecretData;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The Cluster without the values that `stored` holds, and with its reference set to `moved_to`.
pub(super) fn scrubbed(
    cluster: &Cluster,
    block: &Block,
    stored: &SecretData,
    moved_to: Option<&CredentialsReference>,
) -> Cluster {
    let mut json = block.json.clone();
    for field in block.provider.fields {
        if field.text(&json).is_some_and(|text| stored.expose(field.key) == Some(text.as_bytes())) {
            remove_field(&mut json, field);
        }
    }
    if let Some(reference) = moved_to {
        json["credentialsReference"] = to_json(reference);
    }
    let mut cloud = to_json(&cluster.spec.cloud);
    cloud[block.provider.key] = json;
    let mut after = cluster.clone();
    after.spec.cloud = CloudSpec::from_json(cloud);
    if let Some(clean) = scrubbed_annotation(cluster) {
        after.annotations_mut().insert(LAST_APPLIED.into(), clean);
    }
    after
}

/// kubectl's copy of the applied manifest without credentials, if it has any.
pub(crate) fn scrubbed_annotation(cluster: &Cluster) -> Option<String> {
    let applied: Value = serde_json::from_str(cluster.annotations().get(LAST_APPLIED)?).ok()?;
    let mut clean = applied.clone();
    for provider in PROVIDERS {
        let Some(block) = clean.pointer_mut("/spec/cloud")?.get_mut(provider.key) else { continue };
        for field in provider.fields {
            if field.text(block).is_some() {
                remove_field(block, field);
            }
        }
    }
    (clean != applied).then(|| format!("{clean}\n"))
}

/// Removes the field and its flag. The objects around them stay, since the CRD or KKP requires some.
fn remove_field(block: &mut Value, field: &Field) {
    remove_at(block, field.pointer);
    if let Rule::Flagged(flag) = field.rule
        && field.is_flagged_on(block)
    {
        remove_at(block, flag);
    }
}

fn remove_at(block: &mut Value, pointer: &str) {
    if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = block.pointer_mut(parent)
    {
        fields.remove(key);
    }
}
