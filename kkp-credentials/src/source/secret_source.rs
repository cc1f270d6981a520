//! The trait that reads Secrets and ConfigMaps, and its implementation that asks the API server.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kkp_core::__private::api::{DEFAULT_TIMEOUT, call, within};
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{Error, ErrorKind, Result};
use kube::{Api, Client};

use super::data::SecretData;

/// The Secrets that a [`SecretSource`] says have changed.
pub type SecretChanges = BoxStream<'static, CredentialsReference>;

/// Reads Secrets. [`kube::Client`] is the source that asks the API server each time.
///
/// The resolvers give up on a read after half a minute, with an error that advises a retry.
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

    /// Announces each Secret that is added, changed or removed from now on, so that a rotation takes effect at
    /// once. Each call gives a stream of its own, which should outlast outages. By default there is none.
    fn changes(&self) -> Option<SecretChanges> {
        None
    }
}

/// A little more than a request has, so that a source's own deadline, which says more, comes first.
const SOURCE_TIMEOUT: Duration = DEFAULT_TIMEOUT.saturating_add(Duration::from_secs(1));

/// Any source, with a deadline on each read.
pub(crate) struct WithDeadline<S>(pub(crate) S);

#[async_trait]
impl<S: SecretSource> SecretSource for WithDeadline<S> {
    fn changes(&self) -> Option<SecretChanges> {
        self.0.changes()
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        let answer = within(SOURCE_TIMEOUT, self.0.secret(namespace, name)).await;
        answer.map_err(|late| late.with_context(format_args!("cannot read Secret {namespace}/{name}")))?
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        let answer = within(SOURCE_TIMEOUT, self.0.config_map(namespace, name)).await;
        answer.map_err(|late| late.with_context(format_args!("cannot read ConfigMap {namespace}/{name}")))?
    }
}

pub(crate) fn secret_not_found(namespace: &str, name: &str) -> Error {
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
    fn changes(&self) -> Option<SecretChanges> {
        S::changes(self)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        S::secret(self, namespace, name).await
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        S::config_map(self, namespace, name).await
    }
}
