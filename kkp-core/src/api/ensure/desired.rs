//! An object as it should be, and how that is compared with a stored one.

use std::fmt;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::api::report::{Change, Outcome};
use crate::model::carried::to_json;

/// An object as it should be.
///
/// Its labels and annotations are laid over the stored ones. Each other top-level field that it has
/// replaces the stored one whole, and those that it lacks are left alone. Spell out the server's
/// defaults inside such a field, or it will never compare equal. For an object with many defaults or other
/// writers, such as a Deployment, use [`applied_by`](Self::applied_by).
#[derive(Clone)]
pub struct Desired {
    pub(super) resource: ApiResource,
    pub(super) object: Map<String, Value>,
    pub(super) mode: Mode,
    merged: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Mode {
    Replace,
    CreateOnly,
    /// Server-side apply, under this field manager.
    Apply(String),
}

impl Desired {
    /// From a typed object.
    pub fn new<K: Resource<DynamicType = ()> + Serialize>(object: &K) -> Self {
        Self::from_json(ApiResource::erase::<K>(&()), to_json(object))
    }

    /// From the JSON of an object of any kind. `apiVersion` and `kind` are filled in.
    pub fn from_json(resource: ApiResource, object: Value) -> Self {
        let mut object = if let Value::Object(fields) = object { fields } else { Map::new() };
        object.insert("apiVersion".into(), resource.api_version.as_str().into());
        object.insert("kind".into(), resource.kind.as_str().into());
        Self { resource, object, mode: Mode::Replace, merged: Vec::new() }
    }

    /// Never changes a stored object; one that lacks a desired value is reported as drifted.
    #[must_use]
    pub fn create_only(mut self) -> Self {
        self.mode = Mode::CreateOnly;
        self
    }

    /// Writes by server-side apply, under a field manager whose name is a DNS label.
    ///
    /// Only the fields that this object has are kept right, its owner references among them. Those that it
    /// had earlier are removed, and all others are left to the server and to other writers. A field that
    /// somebody else changes is taken back. While nothing changes nothing is sent, which the annotation
    /// `applied.kkp-sdk/<manager>` makes possible. It needs the rights `get`, `create` and `patch`.
    #[must_use]
    pub fn applied_by(mut self, field_manager: impl Into<String>) -> Self {
        self.mode = Mode::Apply(field_manager.into());
        self
    }

    /// Keeps the other keys of a top-level map, such as a Secret's `data`.
    #[must_use]
    pub fn merging(mut self, field: impl Into<String>) -> Self {
        self.merged.push(field.into());
        self
    }

    /// Its kind and where that is served.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.metadata("name").unwrap_or_default()
    }

    /// Its namespace, if it has one.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata("namespace")
    }

    /// The object as it would be created.
    pub fn to_json(&self) -> Value {
        self.object.clone().into()
    }

    /// A report line about this object.
    pub fn change(&self, outcome: Outcome) -> Change {
        Change::new(&self.resource.kind, self.namespace(), self.name(), outcome)
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.object.get("metadata")?.get(key)?.as_str()
    }

    /// `stored` with the desired state laid over it.
    pub(super) fn laid_over(&self, stored: &Value) -> Value {
        let mut target = stored.clone();
        for (key, wanted) in &self.object {
            match key.as_str() {
                "apiVersion" | "kind" => {}
                "metadata" => {
                    for map in ["labels", "annotations"] {
                        merge(&mut target["metadata"], map, &wanted[map]);
                    }
                }
                _ if self.merged.contains(key) => merge(&mut target, key, wanted),
                _ => target[key] = wanted.clone(),
            }
        }
        target
    }

    /// Whether `stored` has every desired value outside its metadata, whatever else it has.
    pub(super) fn is_within(&self, stored: &DynamicObject) -> bool {
        let mut content =
            self.object.iter().filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        content.all(|(key, wanted)| contains(&stored.data[key], wanted))
    }
}

fn merge(parent: &mut Value, key: &str, entries: &Value) {
    for (name, value) in entries.as_object().into_iter().flatten() {
        if !parent[key].is_object() {
            parent[key] = Map::new().into();
        }
        parent[key][name] = value.clone();
    }
}

pub(super) fn contains(stored: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, value)| contains(&stored[key], value)),
        _ => stored == wanted,
    }
}

impl fmt::Display for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.resource.kind, self.name())
    }
}

// The content may be a Secret's.
impl fmt::Debug for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Desired({self})")
    }
}
