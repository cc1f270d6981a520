//! The fields in which two versions of an object differ, with secrets hidden.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

const HIDDEN: &str = "(hidden)";
/// It repeats the whole object, with whatever secrets that has.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One field that a change sets, alters or removes. A secret value reads `(hidden)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// Such as `spec.egress[0].to` or `metadata.labels["example.com/team"]`.
    pub path: String,
    /// Its old value, if it had one.
    pub before: Option<Value>,
    /// Its new value, if it has one.
    pub after: Option<Value>,
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => write!(f, "~ {path}: {before} -> {after}"),
            (Some(before), None) => write!(f, "- {path}: {before}"),
            (None, after) => write!(f, "+ {path}: {}", after.as_ref().unwrap_or(&Value::Null)),
        }
    }
}

/// The differences. `is_secret` is given the path of each value, and says whether to hide all of it.
///
/// The password and the query of a URL are always hidden.
pub fn field_changes(before: &Value, after: &Value, is_secret: &dyn Fn(&str) -> bool) -> Vec<FieldChange> {
    let mut comparison = Comparison { is_secret, changes: Vec::new() };
    comparison.compare("", before, after);
    comparison.changes
}

struct Comparison<'a> {
    is_secret: &'a dyn Fn(&str) -> bool,
    changes: Vec<FieldChange>,
}

impl Comparison<'_> {
    fn compare(&mut self, path: &str, before: &Value, after: &Value) {
        let keys: BTreeSet<_> =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
        let is_map = |value: &Value| value.is_object() || value.is_null();
        match (before, after) {
            _ if before == after => {}
            _ if is_map(before) && is_map(after) && !keys.is_empty() => {
                for key in keys {
                    self.compare(&member(path, key), &before[key], &after[key]);
                }
            }
            (Value::Array(before), Value::Array(after)) => self.compare_lists(path, before, after),
            _ => self.record(path, before, after),
        }
    }

    /// The equal ends are left out, so that an item which comes or goes does not shift the others.
    fn compare_lists(&mut self, path: &str, before: &[Value], after: &[Value]) {
        let equal_start = before.iter().zip(after).take_while(|(old, new)| old == new).count();
        let rests = before[equal_start..].iter().rev().zip(after[equal_start..].iter().rev());
        let equal_end = rests.take_while(|(old, new)| old == new).count();
        let before = &before[..before.len() - equal_end];
        let after = &after[..after.len() - equal_end];
        for index in equal_start..before.len().max(after.len()) {
            let path = format!("{path}[{index}]");
            match (before.get(index), after.get(index)) {
                (Some(old), Some(new)) => self.compare(&path, old, new),
                (old, new) => self.record(&path, old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null)),
            }
        }
    }

    fn record(&mut self, path: &str, before: &Value, after: &Value) {
        let shown = |value: &Value| (!value.is_null()).then(|| self.shown(path, value));
        self.changes.push(FieldChange { path: path.into(), before: shown(before), after: shown(after) });
    }

    fn shown(&self, path: &str, value: &Value) -> Value {
        match value {
            _ if (self.is_secret)(path) || path.contains(LAST_APPLIED) => HIDDEN.into(),
            Value::String(text) => without_url_secrets(text).into(),
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| (key, self.shown(&member(path, key), value))).collect()
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.shown(&format!("{path}[{index}]"), item))
                .collect(),
            _ => value.clone(),
        }
    }
}

fn member(path: &str, key: &str) -> String {
    let is_plain =
        !key.is_empty() && key.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    match path {
        _ if !is_plain => format!("{path}[{}]", Value::from(key)),
        "" => key.into(),
        _ => format!("{path}.{key}"),
    }
}

fn without_url_secrets(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.into() };
    let (address, query) = rest.split_once('?').map_or((rest, false), |(address, _)| (address, true));
    let authority_end = address.find('/').unwrap_or(address.len());
    let mut shown = match address[..authority_end].rfind('@') {
        Some(at) => format!("{scheme}://{HIDDEN}{}", &address[at..]),
        None => format!("{scheme}://{address}"),
    };
    if query {
        shown = format!("{shown}?{HIDDEN}");
    }
    shown
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_difference_has_its_path_and_no_secret() {
        for (before, after, expected) in [
            (json!({"a": {"b": 1, "c": 2}}), json!({"a": {"b": 3, "c": 2}}), &["~ a.b: 1 -> 3"][..]),
            (json!({"a": null}), json!({"b": {"c.d": true}}), &[r#"+ b["c.d"]: true"#]),
            (json!({"a": [1, 2, 3]}), json!({"a": [1, 3]}), &["- a[1]: 2"]),
            (json!({"a": [{"b": 1}]}), json!({"a": [{"b": 2}, {}]}), &["~ a[0].b: 1 -> 2", "+ a[1]: {}"]),
            (json!({"token": "x"}), json!({"token": "y"}), &[r#"~ token: "(hidden)" -> "(hidden)""#]),
            (json!({}), json!({"a": [{"token": "y"}]}), &[r#"+ a: [{"token":"(hidden)"}]"#]),
            (
                json!({}),
                json!({"u": "https://me:pw@host/a?sig=1"}),
                &[r#"+ u: "https://(hidden)@host/a?(hidden)""#],
            ),
        ] {
            let changes = field_changes(&before, &after, &|path| path.ends_with("token"));
            assert_eq!(changes.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
        }
    }
}
