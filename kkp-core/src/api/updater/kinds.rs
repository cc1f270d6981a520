//! The kinds that the SDK's updaters handle, and which changes to them they take.

use std::fmt::Debug;

use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::contract::describe;
use crate::api::patch::conditional_diff;
use crate::error::{Error, Result};
use crate::model::carried::to_json;
use crate::model::cluster::Cluster;
use crate::model::machine::Machine;
use crate::syntax::names;

/// A kind that the SDK's own updaters handle.
pub trait Updatable:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync
{
    const STATUS_IS_SUBRESOURCE: bool;
    fn api(&self, client: Client) -> Result<Api<Self>>;
}

impl Updatable for Cluster {
    const STATUS_IS_SUBRESOURCE: bool = true;

    fn api(&self, client: Client) -> Result<Api<Self>> {
        names::check_name("Cluster", &self.name_any())?;
        Ok(Api::all(client))
    }
}

impl Updatable for Machine {
    const STATUS_IS_SUBRESOURCE: bool = false;

    fn api(&self, client: Client) -> Result<Api<Self>> {
        let namespace = self.namespace().unwrap_or_default();
        names::check_namespace(&namespace)?;
        names::check_name("Machine", &self.name_any())?;
        Ok(Api::namespaced(client, &namespace))
    }
}

/// The merge patch that an updater sends, if the two differ.
pub(super) fn patch_for<K: Updatable>(before: &K, after: &K) -> Result<Option<Value>> {
    let Some(patch) = conditional_diff(&to_json(before), &to_json(after)) else { return Ok(None) };
    if K::STATUS_IS_SUBRESOURCE && patch.get("status").is_some() {
        return Err(Error::invalid(format!(
            "cannot update {}: an updater does not write its status",
            describe(before)
        )));
    }
    if before.meta().resource_version.is_none() {
        return Err(Error::invalid(format!(
            "cannot update {}: it has no resourceVersion; read it first",
            describe(before)
        )));
    }
    Ok(Some(patch))
}
