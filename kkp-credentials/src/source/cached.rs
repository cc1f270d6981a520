//! A source of Secrets that reads from reflector stores.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kkp_core::__private::api::{DEFAULT_TIMEOUT, within};
use kkp_core::{Error, ErrorKind, Result};
use kube::Resource;
use kube::runtime::reflector::{ObjectRef, Store};

use super::data::SecretData;
use super::secret_source::SecretSource;

/// A source that answers from reflector stores that you keep running, and makes no request.
///
/// It knows only what the stores' watches select. Until a store is filled, a read waits for it.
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
        Ok(get(&self.secrets, namespace, name).await?.as_deref().map(SecretData::from))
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
