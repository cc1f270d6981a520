use std::fmt;
use std::sync::Arc;

use kkp_core::cluster::CredentialsReference;
use kkp_core::{Cluster, Datacenter, Result};
use kube::ResourceExt;

use crate::lookup::Lookup;
use crate::source::no_secret;
use crate::table::{self, Block};
use crate::{CredentialNamespaces, Credentials, SecretSource};

/// Finds a Cluster's credentials: field by field the inline value, else the referenced Secret's.
///
/// A resolution reads at most one Secret, and none if the inline fields settle it.
#[derive(Clone)]
pub struct CredentialResolver {
    source: Arc<dyn SecretSource>,
    namespaces: CredentialNamespaces,
}

/// What credentials are wanted for. It matters to OpenStack and vSphere only.
#[derive(Clone, Debug, Default)]
pub struct ResolveOptions {
    pub(crate) generated_config: bool,
    pub(crate) datacenter: Option<Datacenter>,
}

impl ResolveOptions {
    /// For calls to the provider's API. This is the default.
    pub fn api_calls() -> Self {
        Self::default()
    }

    /// For the configuration that is handed to components of the user cluster.
    pub fn generated_config() -> Self {
        Self { generated_config: true, datacenter: None }
    }

    /// The Cluster's datacenter, whose vSphere management user comes first for API calls.
    #[must_use]
    pub fn with_datacenter(mut self, datacenter: Datacenter) -> Self {
        self.datacenter = Some(datacenter);
        self
    }
}

impl CredentialResolver {
    /// A resolver that follows references into the namespace `kubermatic` only.
    pub fn new(source: impl SecretSource + 'static) -> Self {
        Self { source: Arc::new(source), namespaces: CredentialNamespaces::default() }
    }

    /// Sets where references may point.
    #[must_use]
    pub fn with_namespaces(mut self, namespaces: CredentialNamespaces) -> Self {
        self.namespaces = namespaces;
        self
    }

    /// The credentials for calls to the provider's API.
    pub async fn resolve(&self, cluster: &Cluster) -> Result<Credentials> {
        self.resolve_with(cluster, &ResolveOptions::default()).await
    }

    /// The credentials for a given purpose.
    pub async fn resolve_with(&self, cluster: &Cluster, options: &ResolveOptions) -> Result<Credentials> {
        let resolved = async {
            let block = Block::of(cluster)?;
            let (from_inline, asked_secret) = {
                let lookup = Lookup::new(&block, options, None);
                ((block.provider.resolve)(&lookup), lookup.asked_secret.get())
            };
            let Some(to) = block.reference.as_ref().filter(|_| asked_secret) else { return from_inline };
            self.namespaces.check(to)?;
            let secret = self.source.secret(&to.namespace, &to.name).await?;
            let secret = secret.ok_or_else(|| no_secret(&to.namespace, &to.name))?;
            (block.provider.resolve)(&Lookup::new(&block, options, Some(&secret)))
        };
        resolved.await.map_err(|error| {
            error.with_context(format_args!(
                "cannot resolve the credentials of Cluster {}",
                cluster.name_any()
            ))
        })
    }

    /// The Secrets that resolving this Cluster may read: the ones to watch for rotation.
    pub fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        table::references(cluster).into_iter().filter(|to| self.namespaces.check(to).is_ok()).collect()
    }
}

impl<S: SecretSource + 'static> From<S> for CredentialResolver {
    fn from(source: S) -> Self {
        Self::new(source)
    }
}

impl fmt::Debug for CredentialResolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialResolver").field("namespaces", &self.namespaces).finish_non_exhaustive()
    }
}
