//! Where Secrets and ConfigMaps are read from.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kkp_core::__private::api::call;
use kkp_core::__private::error::found;
use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::{encoding, names};
use kkp_core::{Error, ErrorKind, Result};
use kube::{Api, Client};

/// Reads Secrets. [`kube::Client`] is the source that asks the API server each time.
#[async_trait]
pub trait SecretSource: Send + Sync {
    /// A Secret's data, or `None` if there is no such Secret.
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>>;

    /// A `ConfigMap`'s `data`, or `None` if there is no such `ConfigMap`. Only
    /// [`config_var`](crate::config_var) references ask for one. By default this is unsupported.
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        let message = format!("cannot read ConfigMap {namespace}/{name}: the source has only Secrets");
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

/// The data of a Secret, byte for byte. `Debug` shows only the keys.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SecretData(pub(crate) BTreeMap<String, Vec<u8>>);

impl SecretData {
    /// The bytes under a key.
    pub fn expose(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice)
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn filled(&self, key: &str) -> Option<&[u8]> {
        self.expose(key).filter(|value| !value.is_empty())
    }

    /// The value as it stands, unless it is UTF-16, which no consumer could use undecoded.
    pub(crate) fn text(&self, key: &str) -> Result<Option<String>> {
        let Some(bytes) = self.expose(key) else { return Ok(None) };
        let decoded = String::from_utf8(bytes.into()).or_else(|_| encoding::decode(bytes).map(String::from));
        decoded.map(Some).map_err(|_| Error::invalid(format!("the key {key:?} of the Secret is not text")))
    }

    pub(crate) fn into_wire(self) -> BTreeMap<String, ByteString> {
        self.0.into_iter().map(|(key, value)| (key, ByteString(value))).collect()
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for SecretData {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl From<&Secret> for SecretData {
    fn from(secret: &Secret) -> Self {
        secret.data.iter().flatten().map(|(key, value)| (key.as_str(), value.0.as_slice())).collect()
    }
}

impl fmt::Debug for SecretData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.keys()).finish()
    }
}

pub(crate) fn no_secret(namespace: &str, name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("Secret {namespace}/{name} does not exist"))
}

pub(crate) async fn read<K>(client: &Client, namespace: &str, name: &str) -> Result<Option<K>>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    K: Clone + fmt::Debug + serde::de::DeserializeOwned,
{
    let kind = K::kind(&());
    names::check_namespace(namespace)?;
    names::check_name(&kind, name)?;
    let api = Api::namespaced(client.clone(), namespace);
    found(call(format!("read {kind} {namespace}/{name}"), api.get(name)).await)
}

#[async_trait]
impl SecretSource for Client {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        Ok(read::<Secret>(self, namespace, name).await?.as_ref().map(SecretData::from))
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        Ok(read::<ConfigMap>(self, namespace, name).await?.map(|map| map.data.unwrap_or_default()))
    }
}

#[async_trait]
impl<S: SecretSource + ?Sized> SecretSource for Arc<S> {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        S::secret(self, namespace, name).await
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        S::config_map(self, namespace, name).await
    }
}

type Shelf<T> = Arc<Mutex<BTreeMap<(String, String), T>>>;

/// Secrets and `ConfigMap`s in memory, for tests and for tools without a cluster. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemorySecrets {
    secrets: Shelf<SecretData>,
    config_maps: Shelf<BTreeMap<String, String>>,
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
    }
}

#[async_trait]
impl SecretSource for MemorySecrets {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        Ok(lock(&self.secrets).get(&(namespace.into(), name.into())).cloned())
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        Ok(lock(&self.config_maps).get(&(namespace.into(), name.into())).cloned())
    }
}
