//! Small helpers for the JSON of a model.

use serde::Serialize;
use serde_json::Value;

/// The JSON form of a value whose map keys are all strings, as every model's are.
pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// An object's member as Go finds it: by its exact name, else in any case. A missing one is null.
pub fn member<'a>(object: &'a Value, name: &str) -> &'a Value {
    let any_case =
        || object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    object.get(name).or_else(any_case).unwrap_or(&Value::Null)
}
