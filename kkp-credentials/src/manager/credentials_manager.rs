//! The manager's settings, and the reads that its steps share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::api::ConflictRetries;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{Cluster, Error, ErrorKind, KubeUpdater, Result, Updater};
use kube::{Client, ResourceExt};

use crate::source::data::SecretData;
use crate::source::namespaces::CredentialNamespaces;
use crate::source::secret_source::{SecretSource, WithDeadline, read};

/// KKP's finalizer that keeps a Cluster until its credential Secret is deleted.
pub const FINALIZER: &str = "kubermatic.k8c.io/cleanup-credentials-secrets";
/// The name of the copy of a Cluster's credentials in its own namespace.
pub const MIRROR_NAME: &str = "cloud-credentials";

/// When to look again at something that a step waits for.
pub(super) const RECHECK: Duration = Duration::from_secs(5);
/// How often a step starts again after another writer came in between.
pub(super) const RETRIES: ConflictRetries = ConflictRetries::at_most(4);

/// Moves inline credentials into Secrets, mirrors them and cleans up: the controller's steps, for use
/// in a controller of your own. Each may be repeated, interrupted, or run beside KKP.
///
/// Credentials are moved only for Clusters with the label `project-id`, which their Secret gets too.
///
/// The steps do not look at `spec.pause` or the `worker-name` label.
///
/// ```no_run
/// use kkp_credentials::{Cluster, CredentialsManager, Progress, Result, kube};
///
/// async fn reconcile(seed: kube::Client, cluster: &Cluster) -> Result<()> {
///     let manager = CredentialsManager::new(seed);
///     let migrated = manager.migrate(cluster).await?;
///     if let Progress::Waiting { on, .. } = manager.mirror(&migrated.cluster).await? {
///         println!("waiting for {on}");
///     }
///     Ok(())
/// }
/// ```
///
/// # Errors
///
/// - `Invalid`: the Cluster is malformed, has no complete login, or lacks the `project-id` label.
/// - `NotFound`: the referenced Secret, or the Cluster, does not exist.
/// - `Denied`: the reference points outside the [`CredentialNamespaces`], or RBAC forbids a request.
/// - `Conflict` or `AlreadyExists`: other writers kept coming in between. Run the step again.
#[derive(Clone)]
pub struct CredentialsManager {
    pub(crate) client: Client,
    pub(crate) namespaces: CredentialNamespaces,
    /// The user's own store of Secrets.
    pub(crate) source: Option<Arc<dyn SecretSource>>,
}

impl CredentialsManager {
    /// A manager for the seed cluster of this client, with Secrets in `kubermatic`.
    pub fn new(client: Client) -> Self {
        Self { client, namespaces: CredentialNamespaces::default(), source: None }
    }

    /// Sets where Secrets are kept and where references may point.
    #[must_use]
    pub fn with_namespaces(mut self, namespaces: CredentialNamespaces) -> Self {
        self.namespaces = namespaces;
        self
    }

    /// Looks for referenced Secrets in this source first, and in the seed if it does not have them. While it is
    /// down, the steps fail and change nothing. Inline credentials are still moved into the seed.
    #[must_use]
    pub fn with_source(mut self, source: impl SecretSource + 'static) -> Self {
        self.source = Some(Arc::new(WithDeadline(source)));
        self
    }

    /// What the user's own source has, if there is one and the namespace is allowed.
    pub(crate) async fn read_from_source(&self, to: &CredentialsReference) -> Result<Option<SecretData>> {
        let Some(source) = &self.source else { return Ok(None) };
        self.namespaces.check(to)?;
        source.secret(&to.namespace, &to.name).await
    }

    /// The data that a reference stands for, wherever it is kept.
    pub(crate) async fn read_referenced(&self, to: &CredentialsReference) -> Result<Option<SecretData>> {
        match self.read_from_source(to).await? {
            None => Ok(self.read_secret(to).await?.as_ref().map(SecretData::from)),
            found => Ok(found),
        }
    }

    /// Reads a Secret of the seed, if its namespace is allowed.
    pub(super) async fn read_secret(&self, to: &CredentialsReference) -> Result<Option<Secret>> {
        self.namespaces.check(to)?;
        read(&self.client, &to.namespace, &to.name).await
    }

    pub(crate) async fn reread(&self, cluster: &Cluster) -> Result<Cluster> {
        let updater: &dyn Updater<Cluster> = &KubeUpdater::new(self.client.clone());
        updater.refresh(cluster).await
    }
}

pub(super) fn cluster_changed(cluster: &Cluster) -> Error {
    Error::new(ErrorKind::Conflict, format!("Cluster {} changed since it was read", cluster.name_any()))
}

impl fmt::Debug for CredentialsManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialsManager").field("namespaces", &self.namespaces).finish_non_exhaustive()
    }
}
