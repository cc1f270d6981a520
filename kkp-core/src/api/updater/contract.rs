//! Saving changes to objects that other controllers write too.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;

use async_trait::async_trait;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::to_json;
use crate::patch::conditional_diff;
use crate::remote::call;
use crate::{Cluster, Error, ErrorKind, Machine, Result, lock, names};

const CONFLICT_RETRIES: usize = 8;

/// Reads and conditionally writes one kind of object.
///
/// Providers call [`update`](#method.update) on a `dyn Updater`. [`KubeUpdater`] is for production
/// and [`MemoryUpdater`] for unit tests.
#[async_trait]
pub trait Updater<K>: Send + Sync {
    /// The stored state of the object that `object` names.
    async fn read(&self, object: &K) -> Result<K>;

    /// Stores the difference between `before` and `after`, and returns the result.
    ///
    /// It writes nothing if they are equal, and fails with [`ErrorKind::Conflict`] if the stored object
    /// is newer than `before`. A change to a Cluster's status is refused.
    async fn save(&self, before: &K, after: &K) -> Result<K>;
}

/// Saves Clusters.
pub type ClusterUpdater = dyn Updater<Cluster>;
/// The updater that machine providers get. It writes the status too, which is no subresource there.
pub type MachineUpdater = dyn Updater<Machine>;

impl<K: Resource<DynamicType = ()> + Clone + Send + Sync> dyn Updater<K> + '_ {
    /// Reads the object anew. If it was deleted and another has its name, that is `NotFound`.
    pub async fn refresh(&self, object: &K) -> Result<K> {
        let live = self.read(object).await?;
        if object.meta().uid.is_some() && object.meta().uid != live.meta().uid {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{} was replaced by a namesake", describe(object)),
            ));
        }
        Ok(live)
    }

    /// Reads the object again, applies `change` and saves the result, starting over on a conflict.
    ///
    /// An object that has been replaced by a namesake counts as not found.
    pub async fn update(&self, object: &K, mut change: impl FnMut(&mut K) + Send) -> Result<K> {
        let mut retries = 0;
        loop {
            let before = self.refresh(object).await?;
            let mut after = before.clone();
            change(&mut after);
            match self.save(&before, &after).await {
                Err(error) if error.kind() == ErrorKind::Conflict && retries < CONFLICT_RETRIES => {
                    retries += 1;
                }
                outcome => return outcome,
            }
        }
    }
}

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

pub(crate) fn describe<K: Resource<DynamicType = ()>>(object: &K) -> String {
    match object.namespace() {
        Some(namespace) => format!("{} {namespace}/{}", K::kind(&()), object.name_any()),
        None => format!("{} {}", K::kind(&()), object.name_any()),
    }
}

fn patch_for<K: Updatable>(before: &K, after: &K) -> Result<Option<Value>> {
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

/// An [`Updater`] that sends merge patches with `resourceVersion` to an API server.
#[derive(Clone)]
pub struct KubeUpdater {
    client: Client,
}

impl KubeUpdater {
    /// An updater that needs `get` and `patch` on the objects.
    pub fn new(client: Client) -> Self {
        Self { client }
    }
}

impl Debug for KubeUpdater {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KubeUpdater").finish_non_exhaustive()
    }
}

#[async_trait]
impl<K: Updatable> Updater<K> for KubeUpdater {
    async fn read(&self, object: &K) -> Result<K> {
        call(format!("read {}", describe(object)), object.api(self.client.clone())?.get(&object.name_any()))
            .await
    }

    async fn save(&self, before: &K, after: &K) -> Result<K> {
        let Some(patch) = patch_for(before, after)? else { return Ok(before.clone()) };
        let (api, name) = (before.api(self.client.clone())?, before.name_any());
        call(
            format!("patch {}", describe(before)),
            api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)),
        )
        .await
    }
}

/// An [`Updater`] over objects in memory, with the API server's conflicts and finalizer rules.
#[derive(Debug)]
pub struct MemoryUpdater<K> {
    state: Mutex<(u64, BTreeMap<String, K>)>,
}

impl<K> Default for MemoryUpdater<K> {
    fn default() -> Self {
        Self { state: Mutex::default() }
    }
}

impl<K: Resource<DynamicType = ()> + Clone> MemoryUpdater<K> {
    /// An updater that holds no object yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stores the object whatever was there, and returns it with its new `resourceVersion`.
    pub fn insert(&self, object: K) -> K {
        store(&mut lock(&self.state), object)
    }
}

fn store<K: Resource<DynamicType = ()> + Clone>(
    (version, objects): &mut (u64, BTreeMap<String, K>),
    mut object: K,
) -> K {
    *version += 1;
    object.meta_mut().resource_version = Some(version.to_string());
    if object.meta().deletion_timestamp.is_some() && object.finalizers().is_empty() {
        objects.remove(&describe(&object));
    } else {
        objects.insert(describe(&object), object.clone());
    }
    object
}

fn stored<'a, K: Updatable>(objects: &'a BTreeMap<String, K>, object: &K) -> Result<&'a K> {
    let name = describe(object);
    objects.get(&name).ok_or_else(|| {
        Error::new(
            ErrorKind::NotFound,
            format!("{name} is not in the MemoryUpdater: it is gone, or was never inserted"),
        )
    })
}

#[async_trait]
impl<K: Updatable> Updater<K> for MemoryUpdater<K> {
    async fn read(&self, object: &K) -> Result<K> {
        stored(&lock(&self.state).1, object).cloned()
    }

    async fn save(&self, before: &K, after: &K) -> Result<K> {
        if patch_for(before, after)?.is_none() {
            return Ok(before.clone());
        }
        let mut state = lock(&self.state);
        let current = stored(&state.1, before)?;
        if current.meta().resource_version != before.meta().resource_version {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} changed since it was read", describe(before)),
            ));
        }
        let adds_finalizer =
            after.finalizers().iter().any(|finalizer| !current.finalizers().contains(finalizer));
        if adds_finalizer && current.meta().deletion_timestamp.is_some() {
            return Err(Error::invalid(format!(
                "{} is being deleted and takes no new finalizer",
                describe(before)
            )));
        }
        Ok(store(&mut state, after.clone()))
    }
}
