//! kOps' CRDs are stricter than its files. This writes an object as Go would for them, with the same meaning.

use serde_json::Value;

use crate::model::fields::FieldType;

/// `kind` is the type of the whole object.
pub(super) fn adapt(object: &mut Value, kind: FieldType) {
    quantities_as_text(object, kind);
    if object["kind"] == "Cluster" {
        require(object, "/spec/iam", "legacy", false.into());
        require(object, "/spec/cloudConfig/azure", "tenantId", "".into());
    }
}

/// Go writes these fields even when they are empty, so the schema demands them.
fn require(object: &mut Value, pointer: &str, key: &str, empty: Value) {
    if let Some(parent) =
        object.pointer_mut(pointer).filter(|parent| parent.is_object() && parent[key].is_null())
    {
        parent[key] = empty;
    }
}

/// The schema takes a quantity as a whole number or as text.
fn quantities_as_text(value: &mut Value, field_type: FieldType) {
    match (field_type, &mut *value) {
        (FieldType::Quantity, Value::Number(number)) if number.is_f64() => *value = number.to_string().into(),
        (FieldType::List(item_type), Value::Array(items)) => {
            for item in items {
                quantities_as_text(item, *item_type);
            }
        }
        (_, Value::Object(fields)) => {
            for (key, field) in fields {
                if let Some(member_type) = field_type.member(key) {
                    quantities_as_text(field, member_type);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fields::CLUSTER;

    #[test]
    fn only_what_the_schema_would_refuse_is_changed() {
        for (spec, expected) in [
            (json!({}), json!({})),
            (json!({"iam": {}}), json!({"iam": {"legacy": false}})),
            (json!({"cloudConfig": {"azure": {}}}), json!({"cloudConfig": {"azure": {"tenantId": ""}}})),
            (
                json!({"etcdClusters": [{"cpuRequest": 0.5, "memoryRequest": 2}], "other": 0.5}),
                json!({"etcdClusters": [{"cpuRequest": "0.5", "memoryRequest": 2}], "other": 0.5}),
            ),
        ] {
            let mut cluster = json!({"kind": "Cluster", "spec": spec});
            adapt(&mut cluster, CLUSTER);
            assert_eq!(cluster["spec"], expected);
        }
    }
}
