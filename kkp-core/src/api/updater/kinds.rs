//! The kinds that the SDK's updaters handle, and which changes to them they take.

use std::any::TypeId;
use std::fmt::Debug;

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::core::Request;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::contract::describe;
use crate::api::patch::conditional_diff;
use crate::error::{Error, Result};
use crate::model::carried::to_json;
use crate::model::machine::Machine;
use crate::syntax::names;

/// Any typed Kubernetes object.
pub trait Updatable:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}
impl<K> Updatable for K where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// Where an object is served, once its name is known to be fit for a URL.
pub(super) fn location<K: Updatable>(object: &K) -> Result<Request> {
    names::check_object_name(&K::kind(&()), &object.name_any())?;
    let scope = TypeId::of::<K::Scope>();
    let namespace = object.namespace().filter(|_| scope != TypeId::of::<ClusterResourceScope>());
    if namespace.is_some() || scope == TypeId::of::<NamespaceResourceScope>() {
        names::check_namespace(namespace.as_deref().unwrap_or_default())?;
    }
    Ok(Request::new(K::url_path(&(), namespace.as_deref())))
}

/// A Machine's CRD has no status subresource, and providers save their record through `save`.
pub(super) fn saves_status_inline<K: Updatable>() -> bool {
    TypeId::of::<K>() == TypeId::of::<Machine>()
}

/// Which part of an object a save is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Main,
    Status,
}

/// The merge patch that an updater sends, if the two differ. The server would drop the other part unnoticed.
pub(super) fn patch_for<K: Updatable>(before: &K, after: &K, part: Part) -> Result<Option<Value>> {
    let refusal = |cause: &str| Err(Error::invalid(format!("cannot update {}: {cause}", describe(before))));
    let mut old = to_json(before);
    let mut new = to_json(after);
    let Some(patch) = conditional_diff(&old, &new) else { return Ok(None) };
    if part == Part::Main && patch.get("status").is_some() && !saves_status_inline::<K>() {
        return refusal("its status is written by `update_status`");
    }
    if part == Part::Status {
        for fields in [&mut old, &mut new].into_iter().filter_map(Value::as_object_mut) {
            fields.remove("status");
        }
        if conditional_diff(&old, &new).is_some() {
            return refusal("`update_status` writes nothing but the status");
        }
    }
    if before.meta().resource_version.is_none() {
        return refusal("it has no resourceVersion; read it first");
    }
    Ok(Some(patch))
}
