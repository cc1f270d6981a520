//! An object as a controller keeps it: in JSON, which takes a fraction of the decoded form's memory, and
//! which a malformed object has too.

use std::borrow::Cow;
use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use kube::runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::dependency::Key;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Stored {
    /// Only the name, the namespace and the UID.
    identity: ObjectMeta,
    json: Arc<str>,
}

impl Stored {
    pub(super) fn new(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().map(String::from);
        let identity = ObjectMeta {
            name: text("name"),
            namespace: text("namespace"),
            uid: text("uid"),
            ..ObjectMeta::default()
        };
        Self { identity, json: object.to_string().into() }
    }

    pub(super) fn key(&self) -> Key {
        Key::new(self.identity.namespace.as_deref(), self.identity.name.as_deref().unwrap_or_default())
    }

    pub(super) fn reference(key: &Key) -> ObjectRef<Self> {
        let mut reference = ObjectRef::new(key.name());
        reference.namespace = key.namespace().map(String::from);
        reference
    }

    pub(super) fn is_same_version(&self, other: &Self) -> bool {
        self.json == other.json
    }

    pub(super) fn decode<K: DeserializeOwned>(&self) -> Result<K> {
        serde_json::from_str(&self.json).map_err(|cause| malformed(&cause))
    }
}

/// serde's message without the value that it quotes, which may be a secret.
pub(super) fn malformed(cause: &serde_json::Error) -> Error {
    let message = cause.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let fault = match message.rsplit_once(", expected ") {
        Some((_, expected)) => format!("a value is not {expected}"),
        None if message.starts_with("missing field") => message.into(),
        None => "a value is not allowed".into(),
    };
    Error::invalid(format!("the object is malformed: {fault}"))
}

/// Only so that kube's store and scheduler take it.
impl Resource for Stored {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Object".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "objects".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}
