//! Two sources of Secrets, one behind the other.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use kkp_core::{ErrorKind, Result};

use super::data::SecretData;
use super::secret_source::{SecretChanges, SecretSource};

/// Asks a second source for what the first does not have. An error of the first is not passed over.
///
/// With a store of your own first and the seed's client second, providers find both your Secrets and those into
/// which inline credentials are moved.
///
/// ```
/// use kkp_credentials::{CredentialResolver, FallbackSecrets, MemorySecrets};
///
/// # let (vault, seed) = (MemorySecrets::new(), MemorySecrets::new());
/// let resolver = CredentialResolver::new(FallbackSecrets::new(vault, seed));
/// ```
#[derive(Clone, Debug)]
pub struct FallbackSecrets<A, B> {
    first: A,
    second: B,
}

impl<A, B> FallbackSecrets<A, B> {
    /// `first` wins where both have a Secret.
    pub fn new(first: A, second: B) -> Self {
        Self { first, second }
    }
}

#[async_trait]
impl<A: SecretSource, B: SecretSource> SecretSource for FallbackSecrets<A, B> {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        match self.first.secret(namespace, name).await? {
            None => self.second.secret(namespace, name).await,
            found => Ok(found),
        }
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        match self.first.config_map(namespace, name).await {
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            Ok(Some(found)) => Ok(Some(found)),
            _ => self.second.config_map(namespace, name).await,
        }
    }

    fn changes(&self) -> Option<SecretChanges> {
        let streams: Vec<_> = self.first.changes().into_iter().chain(self.second.changes()).collect();
        (!streams.is_empty()).then(|| stream::select_all(streams).boxed())
    }
}
