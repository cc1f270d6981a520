//! The updater for an API server.

use std::fmt::Debug;

use async_trait::async_trait;
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};

use super::contract::{Updater, describe};
use super::kinds::{Updatable, patch_for};
use crate::api::request::call;
use crate::error::Result;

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
        let api = object.api(self.client.clone())?;
        call(format!("read {}", describe(object)), api.get(&object.name_any())).await
    }

    async fn save(&self, before: &K, after: &K) -> Result<K> {
        let Some(patch) = patch_for(before, after)? else { return Ok(before.clone()) };
        let api = before.api(self.client.clone())?;
        let action = format!("patch {}", describe(before));
        call(action, api.patch(&before.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await
    }
}
