//! The updater for tests and scripts that have no API server.

use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;
use kube::{Resource, ResourceExt};

use super::contract::{Updater, describe};
use super::kinds::{Part, Updatable, patch_for};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

/// An [`Updater`] over objects in memory, with the API server's conflicts and finalizer rules.
///
/// ```
/// use kkp_core::cluster::CloudSpec;
/// use kkp_core::{Cluster, ErrorKind, MemoryUpdater, Updater};
///
/// # #[tokio::main] async fn main() -> kkp_core::Result<()> {
/// let updater = MemoryUpdater::new();
/// let before = updater.insert(Cluster::new("demo", "1.34.3", CloudSpec::default()));
/// let mut after = before.clone();
/// after.spec.pause = true;
/// updater.save(&before, &after).await?;
/// assert_eq!(updater.save(&before, &after).await.unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct MemoryUpdater<K> {
    state: Mutex<State<K>>,
}

#[derive(Debug)]
struct State<K> {
    last_version: u64,
    objects: BTreeMap<String, K>,
}

impl<K> Default for MemoryUpdater<K> {
    fn default() -> Self {
        Self { state: Mutex::new(State { last_version: 0, objects: BTreeMap::new() }) }
    }
}

impl<K: Resource<DynamicType = ()> + Clone> MemoryUpdater<K> {
    /// An updater that holds no object yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stores the object whatever was there, and returns it with its new `resourceVersion`.
    pub fn insert(&self, object: K) -> K {
        lock(&self.state).store(object)
    }
}

impl<K: Resource<DynamicType = ()> + Clone> State<K> {
    fn store(&mut self, mut object: K) -> K {
        self.last_version += 1;
        object.meta_mut().resource_version = Some(self.last_version.to_string());
        if object.meta().deletion_timestamp.is_some() && object.finalizers().is_empty() {
            self.objects.remove(&describe(&object));
        } else {
            self.objects.insert(describe(&object), object.clone());
        }
        object
    }

    fn stored(&self, object: &K) -> Result<&K> {
        let name = describe(object);
        let advice = "is not in the MemoryUpdater: it is gone, or was never inserted";
        self.objects.get(&name).ok_or_else(|| Error::new(ErrorKind::NotFound, format!("{name} {advice}")))
    }
}

#[async_trait]
impl<K: Updatable> Updater<K> for MemoryUpdater<K> {
    async fn read(&self, object: &K) -> Result<K> {
        lock(&self.state).stored(object).cloned()
    }

    async fn save(&self, before: &K, after: &K) -> Result<K> {
        self.save_part(before, after, Part::Main)
    }

    async fn save_status(&self, before: &K, after: &K) -> Result<K> {
        self.save_part(before, after, Part::Status)
    }
}

impl<K: Updatable> MemoryUpdater<K> {
    fn save_part(&self, before: &K, after: &K, part: Part) -> Result<K> {
        if patch_for(before, after, part)?.is_none() {
            return Ok(before.clone());
        }
        let name = describe(before);
        let mut state = lock(&self.state);
        let current = state.stored(before)?;
        if current.meta().resource_version != before.meta().resource_version {
            return Err(Error::new(ErrorKind::Conflict, format!("{name} changed since it was read")));
        }
        let adds_finalizer =
            after.finalizers().iter().any(|finalizer| !current.finalizers().contains(finalizer));
        if adds_finalizer && current.meta().deletion_timestamp.is_some() {
            return Err(Error::invalid(format!("{name} is being deleted and takes no new finalizer")));
        }
        Ok(state.store(after.clone()))
    }
}
