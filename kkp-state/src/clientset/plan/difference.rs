//! The fields in which two versions of an object differ, without what belongs to the store or may be secret.

use kkp_core::__private::api::field_changes;
use kkp_core::__private::syntax::digest::digest;
use kkp_core::FieldChange;
use serde_json::{Map, Value};

use crate::model::Document;
use crate::model::fields::{FieldPath, Step};

const OF_THE_STORE: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "namespace", "resourceVersion", "uid"];

/// The fields in which people put files, scripts, variables and passwords.
const CONFIDENTIAL: [&str; 16] = [
    "additionalConfig",
    "command",
    "configAdditions",
    "configOverride",
    "content",
    "env",
    "environment",
    "extraConfig",
    "filesProviderExtraConfig",
    "httpProxy",
    "manifest",
    "providerExtraConfig",
    "secret",
    "vSpherePassword",
    "webhookTemplate",
    "webhookURL",
];

fn content<T: Document>(object: &T) -> Value {
    let mut json = object.to_json();
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|key, _| key != "apiVersion" && key != "kind");
    }
    if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !OF_THE_STORE.contains(&key.as_str()));
    }
    json
}

pub(super) fn is_same<T: Document>(old: &T, new: &T) -> bool {
    content(old) == content(new)
}

pub(super) fn of_objects<T: Document>(old: Option<&T>, new: &T) -> Vec<FieldChange> {
    field_changes(&old.map(content).unwrap_or_default(), &content(new), &is_secret::<T>)
}

/// An unknown field may be a mistyped confidential one.
fn is_secret<T: Document>(path: &str) -> bool {
    let Ok(path) = FieldPath::parse(path) else { return true };
    let target = path.resolve(T::FIELDS);
    let is_confidential =
        |step: &Step| matches!(step, Step::Key(key) if CONFIDENTIAL.contains(&key.as_str()));
    let is_unknown = target.field_type.is_err() && !path.as_str().starts_with("metadata");
    is_unknown || target.steps.iter().any(is_confidential)
}

/// Names the addons that come, change or go. Any of them may be a Secret, so nothing inside is shown.
pub(super) fn of_addons(old: &[Value], new: &[Value]) -> Vec<FieldChange> {
    let summary = |object: &Value| {
        let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
        let name: Vec<_> = parts.into_iter().filter_map(Value::as_str).collect();
        (name.join("/"), Value::from(digest(object.to_string())))
    };
    let summaries = |objects: &[Value]| Value::Object(objects.iter().map(summary).collect::<Map<_, _>>());
    field_changes(&summaries(old), &summaries(new), &|_| true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cluster;

    #[test]
    fn confidential_and_unknown_fields_are_hidden() {
        for (path, is_hidden) in [
            ("spec.kubelet.maxPods", false),
            (r#"spec.cloudLabels["a.b"]"#, false),
            ("metadata.name", false),
            ("spec.fileAssets[0].name", false),
            ("spec.fileAssets[0].content", true),
            ("spec.fileAssets[0].contents", true),
            ("spec.etcdClusters[0].manager.env[1].value", true),
        ] {
            assert_eq!(is_secret::<Cluster>(path), is_hidden, "{path}");
        }
    }
}
