//! How each type of field is read from JSON, checked, written and shown.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::extra::Extra;
use super::json::to_json;
use crate::error::{Result, Violations};

/// A type that a model's field can have.
pub trait Field: Default {
    /// What the JSON value must be, for error messages.
    fn expected() -> String;
    /// Whether the value has this type, not counting the fields inside it.
    fn fits(value: &Value) -> bool;
    /// Converts a value that [`fits`](Self::fits).
    fn from_json(value: Value) -> Self;
    /// Its wire form.
    fn to_json(&self) -> Value;
    /// Whether Go's `omitempty` would leave it out.
    fn is_unset(&self) -> bool;
    /// Reports the wrong-typed fields inside it.
    fn check(&self, _path: &str, _found: &mut Violations) {}
    /// `Debug`, without secrets.
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

/// The path of a field below `path`.
pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// Moves a field out of an object. One that is empty or of the wrong type stays, to be carried.
pub fn take_field<T: Field>(fields: &mut Map<String, Value>, key: &str) -> T {
    let Some(slot) = fields.get_mut(key).filter(|value| T::fits(value)) else { return T::default() };
    let field = T::from_json(slot.take());
    if field.is_unset() {
        *slot = field.to_json();
    } else {
        fields.remove(key);
    }
    field
}

/// Puts a field that is set into an object.
pub fn write_field<T: Field>(fields: &mut Map<String, Value>, key: &str, field: &T) {
    if !field.is_unset() {
        fields.insert(key.into(), field.to_json());
    }
}

/// Reports a field that is carried because it has the wrong type, or such fields inside it.
pub fn check_field<T: Field>(extra: &Extra, key: &str, field: &T, path: &str, found: &mut Violations) {
    if !field.is_unset() {
        field.check(&join(path, key), found);
    } else if let Some(value) = extra.get(key).filter(|value| !value.is_null() && !T::fits(value)) {
        let expected = T::expected();
        let lacks_quotes = expected.ends_with("string") && has_number_or_boolean(value);
        let hint = if lacks_quotes { " (in YAML, quote numbers and words such as yes and off)" } else { "" };
        found.invalid(join(path, key), format!("must be {expected}{hint}"));
    }
}

/// Whether the value is one, or has one directly in it.
fn has_number_or_boolean(value: &Value) -> bool {
    let is_one = |value: &Value| value.is_number() || value.is_boolean();
    match value {
        Value::Array(items) => items.iter().any(is_one),
        Value::Object(fields) => fields.values().any(is_one),
        scalar => is_one(scalar),
    }
}

/// Fails with every known field, at or below `path`, whose value has the wrong type.
pub fn check_types(model: &impl Field, path: &str, subject: impl fmt::Display) -> Result<()> {
    let mut found = Violations::default();
    model.check(path, &mut found);
    found.finish(subject)
}

macro_rules! scalar {
    ($type:ty, $expected:literal, $fits:expr) => {
        impl Field for $type {
            fn expected() -> String {
                $expected.into()
            }
            fn fits(value: &Value) -> bool {
                $fits(value)
            }
            fn from_json(value: Value) -> Self {
                serde_json::from_value(value).unwrap_or_default()
            }
            fn to_json(&self) -> Value {
                to_json(self)
            }
            fn is_unset(&self) -> bool {
                *self == Self::default()
            }
            fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    };
}
scalar!(String, "a string", Value::is_string);
scalar!(bool, "true or false", Value::is_boolean);
scalar!(i32, "a whole number", |value| i32::deserialize(value).is_ok());
scalar!(Option<Time>, "an RFC 3339 time", |value| Time::deserialize(value).is_ok());

/// Raw JSON, of which `Debug` shows nothing.
impl Field for Value {
    fn expected() -> String {
        "JSON".into()
    }
    fn fits(_: &Value) -> bool {
        true
    }
    fn from_json(value: Value) -> Self {
        value
    }
    fn to_json(&self) -> Value {
        self.clone()
    }
    fn is_unset(&self) -> bool {
        self.is_null()
    }
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Field for SecretString {
    fn expected() -> String {
        String::expected()
    }
    fn fits(value: &Value) -> bool {
        value.is_string()
    }
    fn from_json(value: Value) -> Self {
        String::from_json(value).into()
    }
    fn to_json(&self) -> Value {
        self.expose_secret().into()
    }
    fn is_unset(&self) -> bool {
        self.expose_secret().is_empty()
    }
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[REDACTED]")
    }
}

/// Shows metadata without annotation values: kubectl keeps a whole manifest in one.
struct DiscreetMeta<'a>(&'a ObjectMeta);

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

impl Field for ObjectMeta {
    fn expected() -> String {
        "object metadata, in which each name, label and annotation is a string".into()
    }
    fn fits(value: &Value) -> bool {
        value.is_object() && Self::deserialize(value).is_ok()
    }
    fn from_json(value: Value) -> Self {
        serde_json::from_value(value).unwrap_or_default()
    }
    fn to_json(&self) -> Value {
        to_json(self)
    }
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&DiscreetMeta(self), f)
    }
}

impl<T: Field> Field for Option<T> {
    fn expected() -> String {
        T::expected()
    }
    fn fits(value: &Value) -> bool {
        T::fits(value)
    }
    fn from_json(value: Value) -> Self {
        Some(T::from_json(value))
    }
    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }
    fn is_unset(&self) -> bool {
        self.is_none()
    }
    fn check(&self, path: &str, found: &mut Violations) {
        if let Some(inner) = self {
            inner.check(path, found);
        }
    }
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.as_ref().map(shown), f)
    }
}

impl<T: Field> Field for Vec<T> {
    fn expected() -> String {
        format!("a list, each entry {}", T::expected())
    }
    fn fits(value: &Value) -> bool {
        value.as_array().is_some_and(|items| items.iter().all(T::fits))
    }
    fn from_json(value: Value) -> Self {
        let Value::Array(items) = value else { return Self::new() };
        items.into_iter().map(T::from_json).collect()
    }
    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }
    fn is_unset(&self) -> bool {
        self.is_empty()
    }
    fn check(&self, path: &str, found: &mut Violations) {
        for (index, item) in self.iter().enumerate() {
            item.check(&format!("{path}[{index}]"), found);
        }
    }
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(shown)).finish()
    }
}

/// As in Go, an entry whose value is null holds the empty value.
impl<T: Field> Field for BTreeMap<String, T> {
    fn expected() -> String {
        format!("a map, each value {}", T::expected())
    }
    fn fits(value: &Value) -> bool {
        value
            .as_object()
            .is_some_and(|entries| entries.values().all(|entry| entry.is_null() || T::fits(entry)))
    }
    fn from_json(value: Value) -> Self {
        let Value::Object(entries) = value else { return Self::new() };
        entries.into_iter().map(|(key, entry)| (key, T::from_json(entry))).collect()
    }
    fn to_json(&self) -> Value {
        self.iter().map(|(key, entry)| (key.clone(), entry.to_json())).collect()
    }
    fn is_unset(&self) -> bool {
        self.is_empty()
    }
    fn check(&self, path: &str, found: &mut Violations) {
        for (key, entry) in self {
            entry.check(&join(path, key), found);
        }
    }
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, entry)| (key, shown(entry)))).finish()
    }
}

fn shown(field: &impl Field) -> impl fmt::Debug {
    fmt::from_fn(|f| field.show(f))
}
