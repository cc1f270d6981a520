//! Resolves a Cluster's credentials.

use std::fmt;
use std::sync::Arc;

use kkp_core::cluster::CredentialsReference;
use kkp_core::{CloudContext, Cluster, Result};
use kube::ResourceExt;

use crate::providers::block::{self, Block};
use crate::providers::options::ResolveOptions;
use crate::providers::table::Credentials;
use crate::source::announcements::Announcements;
use crate::source::namespaces::CredentialNamespaces;
use crate::source::secret_source::{SecretSource, WithDeadline, secret_not_found};

/// Finds a Cluster's credentials: field by field the inline value, else the referenced Secret's.
///
/// A resolution reads at most one Secret, and none if the inline fields settle it.
///
/// ```
/// use kkp_credentials::providers::AnexiaCredentials;
/// use kkp_credentials::serde_json::{from_value, json};
/// use kkp_credentials::{Cluster, CredentialResolver, MemorySecrets, secrecy::ExposeSecret};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let secrets = MemorySecrets::new();
/// secrets.insert("kubermatic", "anexia", [("token", "s3cret")]);
/// let reference = json!({"namespace": "kubermatic", "name": "anexia"});
/// let cluster: Cluster = from_value(json!({
///     "apiVersion": "kubermatic.k8c.io/v1",
///     "kind": "Cluster",
///     "metadata": {"name": "demo"},
///     "spec": {"cloud": {"anexia": {"credentialsReference": reference}}},
/// }))?;
///
/// let anexia: AnexiaCredentials = CredentialResolver::new(secrets).resolve(&cluster).await?.try_into()?;
/// assert_eq!(anexia.token.expose_secret(), "s3cret");
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// - `Invalid`: a credential is neither inline nor in the Secret, or the Cluster is malformed.
/// - `NotFound`: the referenced Secret does not exist.
/// - `Denied`: the reference points outside the [`CredentialNamespaces`], or RBAC forbids the read.
/// - `Unsupported`: the provider is unknown.
#[derive(Clone)]
pub struct CredentialResolver {
    source: Arc<dyn SecretSource>,
    namespaces: CredentialNamespaces,
}

impl CredentialResolver {
    /// A resolver that follows references into the namespace `kubermatic` only.
    pub fn new(source: impl SecretSource + 'static) -> Self {
        Self { source: Arc::new(WithDeadline(source)), namespaces: CredentialNamespaces::default() }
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
        self.find(cluster, options).await.map_err(|error| {
            error.with_context(format_args!(
                "cannot resolve the credentials of Cluster {}",
                cluster.name_any()
            ))
        })
    }

    /// Tries without the Secret first, and reads it only if that attempt asked for it.
    async fn find(&self, cluster: &Cluster, options: &ResolveOptions) -> Result<Credentials> {
        let block = Block::of(cluster)?;
        let reference = {
            let inline_only = block.lookup(options, None);
            let outcome = (block.provider.resolve)(&inline_only);
            match &block.reference {
                Some(reference) if inline_only.asked_secret() => reference,
                _ => return outcome,
            }
        };
        self.namespaces.check(reference)?;
        let secret = self.source.secret(&reference.namespace, &reference.name).await?;
        let secret = secret.ok_or_else(|| secret_not_found(&reference.namespace, &reference.name))?;
        (block.provider.resolve)(&block.lookup(options, Some(&secret)))
    }

    /// The Secrets that resolving this Cluster may read: the ones to watch for rotation.
    pub fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        block::references(cluster).into_iter().filter(|to| self.namespaces.check(to).is_ok()).collect()
    }
}

/// Wakes a provider's Clusters when its resolver's source announces a change of their Secrets.
#[derive(Clone, Default)]
pub struct Rotations(Arc<Announcements>);

impl Rotations {
    /// Does nothing unless the context has a wake handle and the source announces.
    pub fn follow(&self, resolver: &CredentialResolver, context: &CloudContext, cluster: &Cluster) {
        if let Some(handle) = context.wake_handle() {
            self.0.listen(&*resolver.source, &cluster.name_any(), resolver.secrets(cluster), handle);
        }
    }

    /// Stops waking this Cluster.
    pub fn forget(&self, cluster: &str) {
        self.0.forget(cluster);
    }
}

impl fmt::Debug for Rotations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rotations").finish_non_exhaustive()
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
