//! JSON merge patches (RFC 7386).

use serde_json::{Map, Value};

/// The patch that turns `before` into `after`, if they differ. Null and absent count as equal.
fn diff(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let mut patch = Map::new();
    for (key, old) in before {
        if !old.is_null() && !after.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    for (key, new) in after {
        if let Some(change) = diff(before.get(key).unwrap_or(&Value::Null), new) {
            patch.insert(key.clone(), change);
        }
    }
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// The patch that turns `before` into `after`, which the server refuses unless the object still is `before`.
pub(crate) fn conditional_diff(before: &Value, after: &Value) -> Option<Value> {
    let mut patch = diff(before, after)?;
    let metadata = patch.as_object_mut()?.entry("metadata").or_insert_with(|| Map::new().into());
    if let Some(metadata) = metadata.as_object_mut()
        && let Some(version) = before.pointer("/metadata/resourceVersion")
    {
        metadata.insert("resourceVersion".into(), version.clone());
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::conditional_diff;

    #[test]
    fn a_patch_has_the_version_and_only_what_differs() {
        let object = |spec| json!({"metadata": {"resourceVersion": "7"}, "spec": spec});
        for (before, after, patch) in [
            (json!({"a": 1, "b": null}), json!({"a": 1, "c": null}), None),
            (json!({"a": 1, "b": 2}), json!({"a": 1, "b": 3}), Some(json!({"b": 3}))),
            (json!({"a": {"b": 1, "c": 2}}), json!({"a": {"c": 2}}), Some(json!({"a": {"b": null}}))),
            (json!({"a": [1, 2]}), json!({"a": [1]}), Some(json!({"a": [1]}))),
        ] {
            assert_eq!(conditional_diff(&object(before), &object(after)), patch.map(object));
        }
    }
}
