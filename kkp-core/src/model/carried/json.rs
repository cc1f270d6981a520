//! Lossless models: typed where the SDK uses a field, and carried everywhere else.
//!
//! Decoding never fails below the top level. A known field whose value is null, empty or of the wrong
//! type stays among the carried ones, and is written back from there unless the typed field is set.

mod extra;
mod field;
mod macros;

use std::fmt;

pub use extra::Extra;
pub use field::{Field, check_field, join, take_field, write_field};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::Value;

/// The JSON form of a value whose map keys are all strings, as every model's are.
pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Shows metadata without annotation values: kubectl keeps a whole manifest in one.
pub struct DiscreetMeta<'a>(pub &'a ObjectMeta);

impl fmt::Debug for DiscreetMeta<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let annotations: Vec<_> = self.0.annotations.iter().flat_map(|all| all.keys()).collect();
        f.debug_struct("ObjectMeta")
            .field("name", &self.0.name)
            .field("namespace", &self.0.namespace)
            .field("resource_version", &self.0.resource_version)
            .field("deletion_timestamp", &self.0.deletion_timestamp)
            .field("finalizers", &self.0.finalizers)
            .field("labels", &self.0.labels)
            .field("annotations", &annotations)
            .finish_non_exhaustive()
    }
}

/// Fails with every known field, at or below `path`, whose value has the wrong type.
pub fn check_types(model: &impl Field, path: &str, subject: impl fmt::Display) -> crate::Result<()> {
    let mut found = crate::violation::Violations::default();
    model.check(path, &mut found);
    found.finish(subject)
}

/// An object's member as Go finds it: by its exact name, else in any case. A missing one is null.
pub fn member<'a>(object: &'a Value, name: &str) -> &'a Value {
    let any_case =
        || object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    object.get(name).or_else(any_case).unwrap_or(&Value::Null)
}
