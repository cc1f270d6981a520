//! Decides what a migration stores and what it removes from the Cluster. Nothing here does I/O.

use kkp_core::__private::model::{Field as _, to_json};
use kkp_core::cluster::{CloudSpec, CredentialsReference};
use kkp_core::{Cluster, Error, Result};
use kube::ResourceExt;
use serde_json::Value;

use crate::lookup::Lookup;
use crate::providers::PROVIDERS;
use crate::table::{Block, Field, Login, Provider, Rule};
use crate::{ResolveOptions, SecretData};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether the stored data has a key that today's KKP renames.
pub(crate) fn has_old_keys(provider: &Provider, stored: &SecretData) -> bool {
    provider
        .fields
        .iter()
        .any(|field| matches!(field.rule, Rule::Formerly(old) if stored.expose(old).is_some()))
}

/// Whether the inline values would resolve on their own, with no reference.
pub(crate) fn is_complete_inline(block: &Block) -> bool {
    let alone = Block { provider: block.provider, json: block.json.clone(), reference: None };
    (block.provider.resolve)(&Lookup::new(&alone, &ResolveOptions::default(), None)).is_ok()
}

/// The derived Secret's data: the inline values laid over the referenced Secret's.
pub(crate) fn merged(Block { provider, json, .. }: &Block, stored: &SecretData) -> Result<SecretData> {
    let mut data = stored.clone();
    let is_inline = |login: &Login| {
        provider.fields.iter().any(|field| login.keys.contains(&field.key) && field.inline(json).is_some())
    };
    if provider.logins.iter().any(is_inline) {
        let replaced = provider.logins.iter().filter(|login| !is_inline(login)).flat_map(|login| login.keys);
        data.0.extend(replaced.map(|key| ((*key).into(), Vec::new())));
    }
    for field in provider.fields {
        let former = if let Rule::Formerly(old) = field.rule { data.0.remove(old) } else { None };
        let inline = field.inline(json).map(Vec::from);
        if inline.is_none() && field.is_flagged_on(json) {
            return Err(Error::invalid(format!(
                "spec.cloud.{}{} is switched on but empty",
                provider.key,
                field.path()
            )));
        }
        let value = inline.or_else(|| data.filled(field.key).map(Vec::from)).or(former);
        let written_empty = match field.rule {
            Rule::IfSet => false,
            Rule::WithParent => field.has_parent(json),
            _ => true,
        };
        if value.is_some() || written_empty {
            data.0.insert(field.key.into(), value.unwrap_or_default());
        }
    }
    let can_log_in = |data: &SecretData| {
        provider
            .logins
            .iter()
            .any(|login| login.keys.iter().chain(login.with).all(|key| data.filled(key).is_some()))
    };
    if !can_log_in(&data) && (provider.needs_login || can_log_in(stored)) {
        let ways: Vec<_> =
            provider.logins.iter().map(|login| [login.keys, login.with].concat().join(" + ")).collect();
        return Err(Error::invalid(format!(
            "spec.cloud.{} needs one complete login: {}",
            provider.key,
            ways.join(", or ")
        )));
    }
    Ok(data)
}

/// The Cluster without the values that `stored` holds, and with its reference set to `moved_to`.
pub(crate) fn scrubbed(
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

/// The objects around the field stay, since the CRD or KKP requires some of them.
fn remove_field(block: &mut Value, field: &Field) {
    let flag = match field.rule {
        Rule::Flagged(flag) if field.is_flagged_on(block) => Some(flag),
        _ => None,
    };
    for (parent, key) in
        [field.pointer].into_iter().chain(flag).filter_map(|pointer| pointer.rsplit_once('/'))
    {
        if let Some(Value::Object(fields)) = block.pointer_mut(parent) {
            fields.remove(key);
        }
    }
}
