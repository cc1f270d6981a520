//! A source of Secrets that reads from reflector stores.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kkp_core::__private::api::{DEFAULT_TIMEOUT, within};
use kkp_core::__private::provider::is_behind_known_version;
use kkp_core::{Error, ErrorKind, Result};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};
use tokio::time::{Instant, sleep};

use super::data::SecretData;
use super::secret_source::SecretSource;

/// How long a read waits for a store that lags, before it leaves the rest to the back-off.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// A source that answers from reflector stores that you keep running, and makes no request.
///
/// It knows only what the stores' watches select. Until a store is filled, a read waits for it. Under a
/// `CloudController`, a read also waits until the store has the change that woke the Cluster.
#[derive(Clone)]
pub struct CachedSecrets {
    secrets: Store<Secret>,
    config_maps: Option<Store<ConfigMap>>,
}

impl CachedSecrets {
    /// A source for the Secrets in this store.
    pub fn new(secrets: Store<Secret>) -> Self {
        Self { secrets, config_maps: None }
    }

    /// Also answers for the ConfigMaps in this store.
    #[must_use]
    pub fn with_config_maps(mut self, config_maps: Store<ConfigMap>) -> Self {
        self.config_maps = Some(config_maps);
        self
    }
}

async fn get<K: Resource<DynamicType = ()> + Clone + Send + Sync>(
    store: &Store<K>,
    namespace: &str,
    name: &str,
) -> Result<Option<std::sync::Arc<K>>> {
    if !matches!(within(DEFAULT_TIMEOUT, store.wait_until_ready()).await, Ok(Ok(()))) {
        return Err(Error::new(
            ErrorKind::Unavailable,
            format!("the cache of {} is not filled", K::plural(&())),
        ));
    }
    Ok(store.get(&ObjectRef::new(name).within(namespace)))
}

#[async_trait]
impl SecretSource for CachedSecrets {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        let is_behind = |secret: &Secret| {
            is_behind_known_version(namespace, name, &secret.resource_version().unwrap_or_default())
        };
        let give_up = Instant::now() + LONGEST_LAG;
        loop {
            let secret = get(&self.secrets, namespace, name).await?;
            if !secret.as_deref().is_some_and(is_behind) {
                return Ok(secret.as_deref().map(SecretData::from));
            }
            if Instant::now() > give_up {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("the cache still has an older version of Secret {namespace}/{name}"),
                ));
            }
            // A store tells nobody of its changes.
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        let advice = format!(
            "cannot read ConfigMap {namespace}/{name}: give the cache a store with `with_config_maps`"
        );
        let store = self.config_maps.as_ref().ok_or_else(|| Error::new(ErrorKind::Unsupported, advice))?;
        Ok(get(store, namespace, name).await?.map(|map| map.data.clone().unwrap_or_default()))
    }
}

impl fmt::Debug for CachedSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CachedSecrets").field("secrets", &self.secrets.len()).finish_non_exhaustive()
    }
}
