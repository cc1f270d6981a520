//! The trait through which providers save objects, and the conditional update on top of it.

use async_trait::async_trait;
use kube::{Resource, ResourceExt};

use crate::api::conflict::{ConflictRetries, retry_on_conflict};
use crate::error::{Error, ErrorKind, Result};
use crate::model::cluster::Cluster;
use crate::model::machine::Machine;

/// Reads and conditionally writes one kind of object.
///
/// Providers call [`update`](#method.update) on a `dyn Updater`. [`KubeUpdater`](crate::KubeUpdater) is for production
/// and [`MemoryUpdater`](crate::MemoryUpdater) for unit tests.
#[async_trait]
pub trait Updater<K>: Send + Sync {
    /// The stored state of the object that `object` names.
    async fn read(&self, object: &K) -> Result<K>;

    /// Stores the difference between `before` and `after`, and returns the result.
    ///
    /// It writes nothing if they are equal, and fails with [`ErrorKind::Conflict`] if the stored object
    /// is newer than `before`. A change to the status is refused, except to a Machine's.
    async fn save(&self, before: &K, after: &K) -> Result<K>;

    /// Like [`save`](Self::save), for a change to the status alone. By default this is unsupported.
    async fn save_status(&self, _before: &K, _after: &K) -> Result<K>
    where
        K: Sync,
    {
        Err(Error::new(ErrorKind::Unsupported, "this updater cannot write a status"))
    }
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
        retry_on_conflict!(ConflictRetries::at_most(8), async {
            let before = self.refresh(object).await?;
            let mut after = before.clone();
            change(&mut after);
            self.save(&before, &after).await
        })
    }

    /// Like [`update`](#method.update), for a change to the status alone.
    pub async fn update_status(&self, object: &K, mut change: impl FnMut(&mut K) + Send) -> Result<K> {
        retry_on_conflict!(ConflictRetries::at_most(8), async {
            let before = self.refresh(object).await?;
            let mut after = before.clone();
            change(&mut after);
            self.save_status(&before, &after).await
        })
    }
}

/// The object's kind and name, for messages.
pub(crate) fn describe<K: Resource<DynamicType = ()>>(object: &K) -> String {
    match object.namespace() {
        Some(namespace) => format!("{} {namespace}/{}", K::kind(&()), object.name_any()),
        None => format!("{} {}", K::kind(&()), object.name_any()),
    }
}
