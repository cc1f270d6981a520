//! Tells, without asking the server, whether a server-side apply would change anything.
//!
//! Values cannot be compared, as the server fills in defaults and respells quantities. But an annotation shows
//! what was applied last, and whoever changes or removes one of those fields takes it from its manager.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::desired::{Desired, contains};
use crate::model::carried::to_json;

/// The metadata that has a manager.
const MANAGED_METADATA: [&str; 4] = ["labels", "annotations", "ownerReferences", "finalizers"];

fn annotation(manager: &str) -> String {
    format!("applied.kkp-sdk/{manager}")
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// What is sent: the object with a digest of itself, and without what the server sets.
pub(super) fn configuration(desired: &Desired, manager: &str) -> Value {
    let mut object = desired.to_json();
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|key, _| {
        ["name", "namespace"].contains(&key.as_str()) || MANAGED_METADATA.contains(&key.as_str())
    });
    let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
    object["metadata"] = metadata.into();
    if is_secret(&object) {
        move_string_data(&mut object);
    }
    annotations.insert(annotation(manager), fingerprint(&object).into());
    object["metadata"]["annotations"] = annotations.into();
    object
}

/// The server tracks no owner for what it makes of `stringData`.
fn move_string_data(secret: &mut Value) {
    let Some(Value::Object(texts)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    let mut data = secret["data"].as_object().cloned().unwrap_or_default();
    for (key, text) in texts {
        data.insert(key, BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into());
    }
    secret["data"] = data.into();
}

/// A Secret's values are left out, as a short one could be guessed from its digest.
fn fingerprint(object: &Value) -> String {
    let mut object = object.clone();
    if is_secret(&object)
        && let Some(data) = object["data"].as_object_mut()
    {
        data.values_mut().for_each(|value| *value = Value::Null);
    }
    object.sort_all_objects();
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(object.to_string())[..18])
}

pub(super) fn is_in_force(configuration: &Value, manager: &str, stored: &DynamicObject) -> bool {
    let key = annotation(manager);
    let is_last_applied = stored
        .annotations()
        .get(&key)
        .is_some_and(|digest| configuration["metadata"]["annotations"][&key] == *digest);
    let entry = stored.managed_fields().iter().find(|entry| {
        entry.manager.as_deref() == Some(manager)
            && entry.operation.as_deref() == Some("Apply")
            && entry.subresource.is_none()
    });
    let Some(owned) = entry.and_then(|entry| entry.fields_v1.as_ref()).filter(|_| is_last_applied) else {
        return false;
    };
    let stored = to_json(stored);
    let has_values = !is_secret(configuration)
        || configuration["data"].is_null()
        || contains(&stored["data"], &configuration["data"]);
    has_values && owns_fields(&managed_part(configuration), &stored, &owned.0)
}

fn managed_part(configuration: &Value) -> Map<String, Value> {
    let mut fields = configuration.as_object().cloned().unwrap_or_default();
    fields.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|key, _| MANAGED_METADATA.contains(&key.as_str()));
    }
    fields
}

/// `owned` is a node of `fieldsV1`: its keys are `f:<field>`, `k:<an item's keys>` and `v:<an item>`.
fn owns(wanted: &Value, stored: &Value, owned: Option<&Value>) -> bool {
    let is_empty =
        wanted.is_null() || *wanted == Value::Object(Map::new()) || *wanted == Value::Array(Vec::new());
    let Some(owned) = owned else { return is_empty };
    let parts: Vec<_> = owned.as_object().into_iter().flatten().filter(|(key, _)| *key != ".").collect();
    match wanted {
        // It is owned as a whole, or else all its fields have been taken.
        Value::Object(_) if parts.is_empty() => is_empty || contains(stored, wanted),
        Value::Object(fields) => owns_fields(fields, stored, owned),
        Value::Array(items) if !parts.is_empty() => items.iter().all(|item| {
            parts.iter().any(|(selector, owned)| {
                let stored_item =
                    stored.as_array().into_iter().flatten().find(|stored| selects(selector, stored));
                selects(selector, item) && owns(item, stored_item.unwrap_or(&Value::Null), Some(owned))
            })
        }),
        _ => true,
    }
}

fn owns_fields(wanted: &Map<String, Value>, stored: &Value, owned: &Value) -> bool {
    wanted.iter().all(|(key, value)| owns(value, &stored[key], owned.get(format!("f:{key}"))))
}

/// An item may leave a key to its default, as a port does its protocol.
fn selects(selector: &str, item: &Value) -> bool {
    let (kind, json) = selector.split_once(':').unwrap_or_default();
    match (kind, serde_json::from_str::<Value>(json)) {
        ("k", Ok(Value::Object(keys))) => {
            keys.iter().all(|(key, value)| item[key].is_null() || item[key] == *value)
        }
        ("v", Ok(value)) => *item == value,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_in_force_while_all_of_it_is_owned() {
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        for (wanted, stored, owned, expected) in [
            (json!({"cpu": "1000m"}), json!({"cpu": "1"}), json!({"f:cpu": {}}), true),
            (json!({"a": 1, "b": 2}), json!({"a": 1, "b": 3}), json!({"f:a": {}}), false),
            (json!({"a": 1}), json!({"a": 1, "default": 2}), json!({}), true),
            (json!({"a": 1}), json!({"a": 2}), json!({}), false),
            (json!({"a": 1, "b": {}, "c": null}), json!({"a": 1}), json!({"f:a": {}}), true),
            (
                json!([{"port": 80}]),
                json!([{"port": 80, "protocol": "TCP"}]),
                json!({port: {".": {}, "f:port": {}}}),
                true,
            ),
            (
                json!([{"port": 80}, {"port": 81}]),
                json!([{"port": 80}]),
                json!({port: {".": {}, "f:port": {}}}),
                false,
            ),
            (json!(["x", "y"]), json!(["x"]), json!({"v:\"x\"": {}}), false),
        ] {
            assert_eq!(owns(&wanted, &stored, Some(&owned)), expected, "{wanted} {owned}");
        }
    }
}
