//! The updater for an API server.

use std::fmt::Debug;

use async_trait::async_trait;
use kube::api::{GetParams, Patch, PatchParams};
use kube::{Client, ResourceExt};

use super::contract::{Updater, describe};
use super::kinds::{Part, Updatable, location, patch_for, saves_status_inline};
use crate::api::request::call;
use crate::error::{ErrorKind, Result};

/// An [`Updater`] that sends merge patches with `resourceVersion` to an API server. It takes any typed object.
///
/// ```no_run
/// use kkp_core::k8s_openapi::api::apps::v1::Deployment;
/// use kkp_core::{KubeUpdater, finalizers};
///
/// # async fn run(client: kkp_core::kube::Client, cached: Deployment) -> kkp_core::Result<()> {
/// KubeUpdater::new(client).update(&cached, |live| finalizers::add(live, "example.com/backup")).await?;
/// # Ok(()) }
/// ```
///
/// An object that is gone, or has been replaced by a namesake, is [`NotFound`](ErrorKind::NotFound).
#[derive(Clone)]
pub struct KubeUpdater {
    client: Client,
}

impl KubeUpdater {
    /// An updater that needs `get` and `patch` on the objects.
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    /// Reads the object again, applies `change` and saves the difference, starting over on a conflict.
    pub async fn update<K: Updatable>(&self, object: &K, change: impl FnMut(&mut K) + Send) -> Result<K> {
        <dyn Updater<K>>::update(self, object, change).await
    }

    /// Like [`update`](Self::update), for the status. It needs `patch` on that subresource, if the kind has one.
    pub async fn update_status<K: Updatable>(
        &self,
        object: &K,
        change: impl FnMut(&mut K) + Send,
    ) -> Result<K> {
        <dyn Updater<K>>::update_status(self, object, change).await
    }

    async fn patch<K: Updatable>(&self, object: &K, patch: &Patch<serde_json::Value>) -> Result<K> {
        let request = location(object)?
            .patch(&object.name_any(), &PatchParams::default(), patch)
            .map_err(kube::Error::BuildRequest)?;
        call(format!("patch {}", describe(object)), self.client.request(request)).await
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
        let request = location(object)?
            .get(&object.name_any(), &GetParams::default())
            .map_err(kube::Error::BuildRequest)?;
        call(format!("read {}", describe(object)), self.client.request(request)).await
    }

    async fn save(&self, before: &K, after: &K) -> Result<K> {
        let Some(patch) = patch_for(before, after, Part::Main)? else { return Ok(before.clone()) };
        self.patch(before, &Patch::Merge(patch)).await
    }

    async fn save_status(&self, before: &K, after: &K) -> Result<K> {
        let Some(patch) = patch_for(before, after, Part::Status)?.map(Patch::Merge) else {
            return Ok(before.clone());
        };
        if saves_status_inline::<K>() {
            return self.patch(before, &patch).await;
        }
        let request = location(before)?.patch_subresource(
            "status",
            &before.name_any(),
            &PatchParams::default(),
            &patch,
        );
        let action = format!("patch the status of {}", describe(before));
        match call(action, self.client.request(request.map_err(kube::Error::BuildRequest)?)).await {
            // The kind has no such subresource, or else the object is gone, as reading it then says.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.read(before).await?;
                self.patch(before, &patch).await
            }
            outcome => outcome,
        }
    }
}
