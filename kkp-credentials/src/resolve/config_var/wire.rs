//! The short and long JSON forms. Errors quote no value, and field names match in any case, as in Go.

use kkp_core::__private::model::member;
use secrecy::ExposeSecret;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::setting::{ConfigVar, ConfigVarBool, ConfigVarString, KeyRef};

type Parsed<T> = Result<T, &'static str>;

fn text(value: &Value) -> Option<&str> {
    if value.is_null() { Some("") } else { value.as_str() }
}

fn reference(value: &Value) -> Parsed<Option<KeyRef>> {
    let part =
        |name| text(member(value, name)).ok_or("a reference's namespace, name and key must be strings");
    if !value.is_object() && !value.is_null() {
        return Err("a reference must be an object with namespace, name and key");
    }
    let parsed = KeyRef::new(part("namespace")?, part("name")?, part("key")?);
    Ok(if parsed == KeyRef::default() { None } else { Some(parsed) })
}

fn read<T: Default>(json: &Value, value: T) -> Parsed<ConfigVar<T>> {
    Ok(ConfigVar {
        value,
        secret_key_ref: reference(member(json, "secretKeyRef"))?,
        config_map_key_ref: reference(member(json, "configMapKeyRef"))?,
    })
}

/// The bare value if there is no reference, else the long form.
fn write<T>(var: &ConfigVar<T>, value: Value) -> Value {
    let references = [("secretKeyRef", &var.secret_key_ref), ("configMapKeyRef", &var.config_map_key_ref)];
    let mut long = json!({});
    for (field, to) in references {
        let Some(to) = to else { continue };
        for (part, text) in [("namespace", &to.namespace), ("name", &to.name), ("key", &to.key)] {
            if !text.is_empty() {
                long[field][part] = text.as_str().into();
            }
        }
    }
    if long == json!({}) {
        return value;
    }
    if text(&value) != Some("") {
        long["value"] = value;
    }
    long
}

impl Serialize for ConfigVarString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write(self, self.value.expose_secret().into()).serialize(serializer)
    }
}

impl Serialize for ConfigVarBool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write(self, self.value.into()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ConfigVarString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        let value = match &json {
            Value::Bool(_) | Value::Number(_) => Some(json.to_string()),
            Value::Object(_) => text(member(&json, "value")).map(String::from),
            other => text(other).map(String::from),
        };
        let value = value.ok_or("must be a string, or an object with a string `value` or a reference");
        value.and_then(|value| read(&json, value.into())).map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for ConfigVarBool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        let value = if json.is_object() { member(&json, "value") } else { &json };
        if !value.is_null() && !value.is_boolean() {
            return Err(D::Error::custom(
                "must be true or false, or an object with such a `value` or a reference",
            ));
        }
        read(&json, value.as_bool()).map_err(D::Error::custom)
    }
}
