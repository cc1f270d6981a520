//! Sets or unsets one field by its path.

use std::fmt;
use std::str::FromStr;

use kkp_core::__private::syntax::yaml;
use kkp_core::{Error, Result};
use serde_json::{Map, Value};

use super::document::Document;
use super::fields::{FieldPath, FieldType, Step};

/// A change of one field of a cluster or group, for [`Clientset::plan_edits`](crate::Clientset::plan_edits).
///
/// | Path | Reaches |
/// |---|---|
/// | `spec.kubelet.maxPods` | A field. What is missing on the way is made |
/// | `spec.subnets[0].cidr` | An item of a list. The index after the last appends |
/// | `spec.etcdClusters[main].version` | The item with this `name` |
/// | `spec.cloudLabels.example.com/team`, `metadata.labels["a.b"]` | A key with dots |
///
/// The field's type decides how a value is read. Text is taken as it stands, a list of plain values may be
/// `a,b`, and any list or object may be YAML.
///
/// A malformed path is `Invalid` at once. A field that kOps lacks, or a value that does not fit, is
/// `Invalid` when the edit is planned. `Debug` hides the value.
///
/// ```
/// use kkp_state::Edit;
///
/// let edit: Edit = "spec.kubelet.maxPods=90".parse()?;
/// assert_eq!(edit, Edit::set("spec.kubelet.maxPods", "90")?);
/// # Ok::<(), kkp_state::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Edit {
    path: FieldPath,
    /// `None` unsets the field.
    value: Option<String>,
}

impl Edit {
    /// Sets a field.
    pub fn set(path: &str, value: impl Into<String>) -> Result<Self> {
        Ok(Self { path: FieldPath::parse(path)?, value: Some(value.into()) })
    }

    /// Removes a field or an item, if it is there. It may also be a mistyped field that the object has.
    pub fn unset(path: &str) -> Result<Self> {
        Ok(Self { path: FieldPath::parse(path)?, value: None })
    }

    /// Fails if no object of this kind could take the edit.
    pub(crate) fn check<T: Document>(&self) -> Result<()> {
        match &self.value {
            Some(text) => self.read_value(text, self.path.resolve(T::FIELDS).field_type?).map(drop),
            None => Ok(()),
        }
    }

    pub(crate) fn apply<T: Document>(&self, object: &mut T) -> Result<()> {
        let target = self.path.resolve(T::FIELDS);
        let mut json = object.to_json();
        if let Some(text) = &self.value {
            let value = self.read_value(text, target.field_type?)?;
            let slot = target.steps.iter().try_fold(&mut json, make_slot);
            *slot.map_err(|error| error.with_context(self.path.as_str()))? = value;
        } else if remove(&mut json, &target.steps).is_none() {
            target.field_type?;
        }
        *object = T::from_json(json);
        Ok(())
    }

    fn read_value(&self, text: &str, field_type: FieldType) -> Result<Value> {
        let misfit = || Error::invalid(format!("{}: must be {}", self.path.as_str(), field_type.expected()));
        typed_value(text, field_type).filter(|value| field_type.fits(value)).ok_or_else(misfit)
    }
}

/// Reads `PATH=VALUE`.
impl FromStr for Edit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_outside_brackets = |index: &usize| text[..*index].rfind('[') <= text[..*index].rfind(']');
        let equals_sign = text.match_indices('=').map(|(index, _)| index).find(is_outside_brackets);
        let index = equals_sign.ok_or_else(|| Error::invalid("an edit must be PATH=VALUE"))?;
        Self::set(&text[..index], &text[index + 1..])
    }
}

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.value.is_some() { "set" } else { "unset" };
        write!(f, "Edit({verb} {})", self.path.as_str())
    }
}

fn typed_value(text: &str, field_type: FieldType) -> Option<Value> {
    let as_yaml = || Some(yaml::read(text.as_bytes(), yaml::Limits::of_size(1 << 20)).ok()?.pop()?.value);
    match field_type {
        FieldType::Text => Some(text.into()),
        FieldType::Quantity | FieldType::Duration => Some(text.trim().into()),
        FieldType::Integer { .. } => text.trim().parse::<i64>().ok().map(Value::from),
        FieldType::IntOrText => Some(text.parse::<i32>().map_or_else(|_| text.into(), Value::from)),
        FieldType::List(FieldType::Text) if !text.trim_start().starts_with('[') => {
            Some(text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
        }
        FieldType::Flag | FieldType::List(_) | FieldType::Map(_) | FieldType::Object(_) => as_yaml(),
    }
}

fn position(items: &[Value], step: &Step) -> Option<usize> {
    match step {
        Step::Index(index) => Some(*index).filter(|index| *index < items.len()),
        Step::Named(name) => items.iter().position(|item| item["name"] == *name),
        Step::Key(_) => None,
    }
}

/// The place one step below a value. It is made if it is missing.
fn make_slot<'a>(parent: &'a mut Value, step: &Step) -> Result<&'a mut Value> {
    if parent.is_null() {
        *parent = if matches!(step, Step::Key(_)) { Map::new().into() } else { Value::Array(Vec::new()) };
    }
    match (parent, step) {
        (Value::Object(fields), Step::Key(key)) => Ok(fields.entry(key).or_insert(Value::Null)),
        (Value::Array(items), Step::Index(_) | Step::Named(_)) => {
            if *step == Step::Index(items.len()) {
                items.push(Value::Null);
            }
            let missing = || Error::invalid(format!("no such item in a list of {}", items.len()));
            let index = position(items, step).ok_or_else(missing)?;
            Ok(&mut items[index])
        }
        _ => Err(Error::invalid("a value on the way has the wrong type: unset it first")),
    }
}

/// Removes what the steps lead to, and returns it.
fn remove(parent: &mut Value, steps: &[Step]) -> Option<Value> {
    match (parent, steps) {
        (Value::Object(fields), [Step::Key(key)]) => fields.remove(key),
        (Value::Object(fields), [Step::Key(key), rest @ ..]) => remove(fields.get_mut(key)?, rest),
        (Value::Array(items), [step, rest @ ..]) => {
            let index = position(items, step)?;
            if rest.is_empty() { Some(items.remove(index)) } else { remove(&mut items[index], rest) }
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::cluster::Cluster;
    use super::*;

    fn edited(edit: &Edit) -> Result<Value> {
        let spec = json!({"subnets": [{"name": "a"}], "typo": 1});
        let mut cluster = Cluster::new("a", serde_json::from_value(spec).unwrap());
        edit.apply(&mut cluster).map(|()| json!(cluster.spec))
    }

    #[test]
    fn the_type_decides_how_a_value_is_read() {
        for (edit, pointer, expected) in [
            ("spec.kubelet.maxPods=90", "/kubelet/maxPods", json!(90)),
            ("spec.cloudLabels.year=2026", "/cloudLabels/year", json!("2026")),
            ("spec.cloudLabels[a=b]=c=d", "/cloudLabels/a=b", json!("c=d")),
            ("spec.kubelet.featureGates.A=true", "/kubelet/featureGates/A", json!("true")),
            ("spec.certManager.enabled=false", "/certManager/enabled", json!(false)),
            ("spec.rollingUpdate.maxSurge=1", "/rollingUpdate/maxSurge", json!(1)),
            ("spec.rollingUpdate.maxSurge=10%", "/rollingUpdate/maxSurge", json!("10%")),
            ("spec.sshAccess=10.0.0.0/8, ::/0", "/sshAccess", json!(["10.0.0.0/8", "::/0"])),
            ("spec.subnets[a].zone=1", "/subnets/0/zone", json!("1")),
            ("spec.subnets[1]={name: b}", "/subnets/1/name", json!("b")),
        ] {
            assert_eq!(edited(&edit.parse().unwrap()).unwrap().pointer(pointer), Some(&expected), "{edit}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (edit, cause) in [
            ("spec.kubelet.maxPod=90", "did you mean maxPods?"),
            ("spec.kubelet.maxPods=many", "whole number"),
            ("spec.kubeAPIServer.eventTTL=1d", "duration"),
            ("spec.subnets[2].zone=a", "no such item"),
            ("metadata.name=b", "not a kOps field"),
        ] {
            assert!(edited(&edit.parse().unwrap()).unwrap_err().to_string().contains(cause), "{edit}");
        }
    }

    #[test]
    fn unsetting_takes_known_fields_and_those_that_the_object_has() {
        let unset = |path| edited(&Edit::unset(path).unwrap());
        assert_eq!(unset("spec.typo").unwrap(), json!({"subnets": [{"name": "a"}]}));
        assert_eq!(unset("spec.subnets[a]").unwrap()["subnets"], json!([]));
        assert_eq!(unset("spec.kubelet.maxPods").unwrap()["kubelet"], Value::Null);
        assert!(unset("spec.kublet").unwrap_err().to_string().contains("kubelet"));
    }
}
