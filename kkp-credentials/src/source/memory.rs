//! A source of Secrets that needs no cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedSender};
use kkp_core::__private::sync::lock;
use kkp_core::Result;
use kkp_core::cluster::CredentialsReference;

use super::data::SecretData;
use super::secret_source::{SecretChanges, SecretSource};

type ByNamespaceAndName<T> = Arc<Mutex<BTreeMap<(String, String), T>>>;

/// Secrets and `ConfigMap`s in memory, for tests and for tools without a cluster. Clones share them.
/// It announces each change of a Secret.
#[derive(Clone, Debug, Default)]
pub struct MemorySecrets {
    secrets: ByNamespaceAndName<SecretData>,
    config_maps: ByNamespaceAndName<BTreeMap<String, String>>,
    listeners: Arc<Mutex<Vec<UnboundedSender<CredentialsReference>>>>,
}

impl MemorySecrets {
    /// An empty source.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a Secret.
    pub fn insert<K: Into<String>, V: Into<Vec<u8>>>(
        &self,
        namespace: &str,
        name: &str,
        data: impl IntoIterator<Item = (K, V)>,
    ) {
        lock(&self.secrets).insert((namespace.into(), name.into()), data.into_iter().collect());
        self.announce(namespace, name);
    }

    /// Adds or replaces a `ConfigMap`.
    pub fn insert_config_map<K: Into<String>, V: Into<String>>(
        &self,
        namespace: &str,
        name: &str,
        data: impl IntoIterator<Item = (K, V)>,
    ) {
        let data = data.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        lock(&self.config_maps).insert((namespace.into(), name.into()), data);
    }

    /// Removes a Secret.
    pub fn remove(&self, namespace: &str, name: &str) {
        lock(&self.secrets).remove(&(namespace.into(), name.into()));
        self.announce(namespace, name);
    }

    fn announce(&self, namespace: &str, name: &str) {
        lock(&self.listeners)
            .retain(|listener| listener.unbounded_send(CredentialsReference::new(namespace, name)).is_ok());
    }
}

#[async_trait]
impl SecretSource for MemorySecrets {
    fn changes(&self) -> Option<SecretChanges> {
        let (listener, changes) = mpsc::unbounded();
        lock(&self.listeners).push(listener);
        Some(changes.boxed())
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        Ok(lock(&self.secrets).get(&(namespace.into(), name.into())).cloned())
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        Ok(lock(&self.config_maps).get(&(namespace.into(), name.into())).cloned())
    }
}
