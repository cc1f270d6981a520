//! Finds the Clusters that refer to a Secret in the controller's cache, at a cost that the fleet's size does not change.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::{DEFAULT_TIMEOUT, within};
use kkp_core::__private::syntax::digest::digest;
use kkp_core::cluster::CredentialsReference;
use kkp_core::runtime::Cache;
use kkp_core::{Cluster, KubeUpdater, Result};
use kube::{Client, ResourceExt};

use crate::manager::clean_up::SecretUsers;
use crate::providers::block::references;

/// Written to a Cluster that is about to go, to see the write come back through the watch.
const CHECKED_AT: &str = "kkp-sdk/credentials-checked-at";

/// What the cache keeps of every Cluster, paused or another worker's too.
#[derive(Clone, PartialEq)]
pub(super) struct Referrer {
    /// A digest of each reference.
    secrets: Vec<u64>,
    checked_at: Option<String>,
}

impl Referrer {
    pub(super) fn of(cluster: &Cluster) -> Self {
        Self {
            secrets: references(cluster).iter().map(digest_of).collect(),
            checked_at: cluster.annotations().get(CHECKED_AT).cloned(),
        }
    }
}

fn digest_of(secret: &CredentialsReference) -> u64 {
    digest((&secret.namespace, &secret.name))
}

pub(super) struct CachedUsers {
    pub(super) client: Client,
    pub(super) clusters: Cache<Referrer>,
}

impl CachedUsers {
    /// A watch delivers changes in order. So once a write made now has come back, the cache has every earlier one.
    async fn catch_up(&self, cluster: &Cluster) -> Result<()> {
        let now = Timestamp::now().to_string();
        let mark = |live: &mut Cluster| drop(live.annotations_mut().insert(CHECKED_AT.into(), now.clone()));
        KubeUpdater::new(self.client.clone()).update(cluster, mark).await?;
        let name = cluster.name_any();
        let has_come_back =
            || self.clusters.get(None, &name).is_none_or(|cached| cached.checked_at.as_ref() == Some(&now));
        let come_back = async {
            while !has_come_back() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        within(DEFAULT_TIMEOUT, come_back)
            .await
            .map_err(|late| late.with_context("the watch of Clusters lags"))
    }
}

#[async_trait]
impl SecretUsers for CachedUsers {
    async fn other_user_of(&self, secret: &CredentialsReference, owner: &Cluster) -> Result<Option<String>> {
        self.catch_up(owner).await?;
        let secret = digest_of(secret);
        let owner = owner.name_any();
        Ok(self.clusters.find_map(|_, name, cached| {
            (name != owner && cached.secrets.contains(&secret)).then(|| name.into())
        }))
    }
}
