//! The contract between a cloud provider and whatever drives it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kube::Client;

use super::progress::Progress;
use super::wakeups::WakeHandle;
use crate::api::report::{Report, Warning};
use crate::api::updater::{ClusterUpdater, KubeUpdater, Updater};
use crate::error::Result;
use crate::model::cluster::{Cluster, CredentialsReference};
use crate::model::seed::Datacenter;

/// Manages what a [`Cluster`] needs from its cloud, apart from machines.
///
/// Only [`name`](Self::name) and [`validate`](Self::validate) are required. Every operation must be
/// safe to repeat, and to drop at any `await`. A controller retries any error with back-off, and shows it
/// in the Cluster's condition unless it is a conflict.
///
/// ```
/// use kkp_core::{CloudContext, CloudProvider, Cluster, Result, async_trait};
///
/// struct Edge;
///
/// #[async_trait]
/// impl CloudProvider for Edge {
///     fn name(&self) -> &str {
///         "edge"
///     }
///
///     async fn validate(&self, _context: &CloudContext, cluster: &Cluster) -> Result<()> {
///         cluster.check_types()
///     }
/// }
/// ```
#[async_trait]
pub trait CloudProvider: Send + Sync {
    /// The key of this provider's block under `spec.cloud`.
    fn name(&self) -> &str;

    /// Fills in defaults, in memory, before a Cluster is stored.
    async fn default_spec(&self, _context: &CloudContext, _cluster: &mut Cluster) -> Result<()> {
        Ok(())
    }

    /// Checks the spec and that its credentials resolve. It changes nothing.
    async fn validate(&self, context: &CloudContext, cluster: &Cluster) -> Result<()>;

    /// Checks that `old` may become `new`.
    async fn validate_update(&self, _context: &CloudContext, _old: &Cluster, _new: &Cluster) -> Result<()> {
        Ok(())
    }

    /// Builds the infrastructure for the first time. By default, that is a [`reconcile`](Self::reconcile).
    async fn initialize(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        self.reconcile(context, cluster).await
    }

    /// Whether [`reconcile`](Self::reconcile) should also run on the datacenter's timer.
    fn reconciles_periodically(&self) -> bool {
        false
    }

    /// Brings the infrastructure into line with the Cluster and its datacenter.
    async fn reconcile(&self, _context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        Ok(Progress::Done(Reconciled::new(cluster.clone(), Report::new())))
    }

    /// Removes the infrastructure, and then this provider's finalizers.
    async fn clean_up(&self, _context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        Ok(Progress::Done(Reconciled::new(cluster.clone(), Report::new())))
    }

    /// The Secrets whose change calls for a new pass over this Cluster.
    fn secrets(&self, _cluster: &Cluster) -> Vec<CredentialsReference> {
        Vec::new()
    }

    /// Names the remote system behind this Cluster, so that one that hangs holds up only its own
    /// Clusters. By default, that is the datacenter.
    async fn failure_domain(&self, _context: &CloudContext, cluster: &Cluster) -> String {
        cluster.spec.cloud.dc.clone()
    }

    /// The names of the Secrets that it keeps in each Cluster's seed namespace. A controller watches them
    /// by name in all namespaces, to repair one that is edited or deleted.
    fn published_secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// Drops whatever is cached for the Cluster of this name. Call it for one that is gone or no longer
    /// yours; a finished [`clean_up`](Self::clean_up) needs no such call.
    fn forget(&self, _cluster: &str) {}
}

/// What a [`CloudProvider`] is handed beside the Cluster.
#[derive(Clone)]
pub struct CloudContext {
    datacenter: Datacenter,
    updater: Arc<ClusterUpdater>,
    seed_client: Option<Client>,
    wake_handle: Option<WakeHandle>,
}

impl CloudContext {
    /// For Clusters of `datacenter` that are stored in the seed cluster behind `seed_client`.
    pub fn new(seed_client: Client, datacenter: Datacenter) -> Self {
        let updater = Arc::new(KubeUpdater::new(seed_client.clone()));
        Self { datacenter, updater, seed_client: Some(seed_client), wake_handle: None }
    }

    /// For use without a seed cluster. Providers skip what they would write there.
    pub fn detached(updater: Arc<dyn Updater<Cluster>>, datacenter: Datacenter) -> Self {
        Self { datacenter, updater, seed_client: None, wake_handle: None }
    }

    /// Saves Clusters through another updater.
    #[must_use]
    pub fn with_updater(mut self, updater: Arc<dyn Updater<Cluster>>) -> Self {
        self.updater = updater;
        self
    }

    /// Lets providers watch their clouds, and ask for passes through this handle.
    #[must_use]
    pub fn with_wake_handle(mut self, handle: WakeHandle) -> Self {
        self.wake_handle = Some(handle);
        self
    }

    /// The way to ask for a later pass, if a controller is listening.
    pub fn wake_handle(&self) -> Option<&WakeHandle> {
        self.wake_handle.as_ref()
    }

    /// The Cluster's datacenter.
    pub fn datacenter(&self) -> &Datacenter {
        &self.datacenter
    }

    /// Saves changes to the Cluster.
    pub fn updater(&self) -> &ClusterUpdater {
        &*self.updater
    }

    /// The seed cluster's client, unless the context is [`detached`](Self::detached).
    pub fn seed_client(&self) -> Option<&Client> {
        self.seed_client.as_ref()
    }
}

impl fmt::Debug for CloudContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudContext").field("datacenter", &self.datacenter).finish_non_exhaustive()
    }
}

/// The result of a finished pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reconciled {
    /// The Cluster as it is stored now.
    pub cluster: Cluster,
    /// What happened to each object.
    pub report: Report,
    /// What needs attention although the pass has finished. A controller publishes each as an event.
    pub warnings: Vec<Warning>,
    /// When the provider wants another pass, if sooner than a change or the timer would bring one.
    pub next_pass_after: Option<Duration>,
}

impl Reconciled {
    /// Pairs the two.
    pub fn new(cluster: Cluster, report: Report) -> Self {
        Self { cluster, report, warnings: Vec::new(), next_pass_after: None }
    }

    /// Adds a warning.
    #[must_use]
    pub fn with_warning(mut self, warning: Warning) -> Self {
        self.warnings.push(warning);
        self
    }

    /// Asks for another pass after this long.
    #[must_use]
    pub fn with_next_pass_after(mut self, delay: Duration) -> Self {
        self.next_pass_after = Some(delay);
        self
    }
}
