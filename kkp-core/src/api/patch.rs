//! JSON merge patches (RFC 7386).

use serde_json::{Map, Value};

/// The patch that turns `before` into `after`, if they differ. Null and absent count as equal.
pub fn diff(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = before.iter().filter(|(key, value)| !value.is_null() && !after.contains_key(*key));
    let changed = after.iter().filter_map(|(key, value)| {
        Some((key.clone(), diff(before.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.map(|(key, _)| (key.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Like [`diff`], for a patch that the server refuses unless the object still is `before`.
pub fn conditional_diff(before: &Value, after: &Value) -> Option<Value> {
    let mut patch = diff(before, after)?;
    let metadata = patch.as_object_mut()?.entry("metadata").or_insert_with(|| Map::new().into());
    if let (Some(metadata), Some(version)) =
        (metadata.as_object_mut(), before.pointer("/metadata/resourceVersion"))
    {
        metadata.insert("resourceVersion".into(), version.clone());
    }
    Some(patch)
}
