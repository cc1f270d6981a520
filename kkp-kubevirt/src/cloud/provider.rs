//! The provider's settings, and the order of the steps in each of its calls.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::storage::v1::StorageClass;
use kkp_core::__private::api::{DEFAULT_TIMEOUT, ready};
use kkp_core::__private::error::found;
use kkp_core::cluster::CredentialsReference;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::kubeconfig::{Connection, KubeconfigLoader};
use kkp_core::{
    Change, CloudContext, CloudProvider, Cluster, Datacenter, ErrorKind, Outcome, Progress, Reconciled,
    Report, Result, finalizers,
};
use kkp_credentials::CredentialResolver;
use kkp_credentials::providers::KubevirtCredentials;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use secrecy::{ExposeSecret, SecretString};

use super::act::Actor;
use super::clean_up::{NamespaceStep, delete_namespace, namespace_step};
use super::decide::{RECHECK, decide};
use super::finalizer::{self, FINALIZER, Guarded, refuse_deleted};
use super::observe::Observer;
use super::plan;
use super::snapshot::{InfraSnapshot, SeenNamespace};
use crate::csi::secret;
use crate::desired::objects::InfraObjects;
use crate::infra::action::missing_crd_warnings;
use crate::infra::cache::ClientCache;
use crate::infra::client::InfraClient;
use crate::spec::read::{cloud_block, datacenter_block, shared_namespace};
use crate::spec::{defaulting, validation};

/// The KubeVirt [`CloudProvider`]. Keep one for the life of the program: it reuses its connections.
///
/// Besides the infra namespace and its content, a reconcile keeps the Secret
/// [`CSI_SECRET_NAME`](crate::CSI_SECRET_NAME) in the seed, if the context has a seed client.
///
/// ```no_run
/// use kkp_kubevirt::{CloudContext, Cluster, KubevirtProvider, Progress, kube};
///
/// # async fn run(seed: kube::Client, context: CloudContext, cluster: Cluster) -> kkp_kubevirt::Result<()> {
/// let provider = KubevirtProvider::new(seed).with_ingress_isolation(true);
/// if let Progress::Done(report) = provider.plan(&context, &cluster).await? {
///     print!("{report}");
/// }
/// # Ok(()) }
/// ```
///
/// A faulty spec or kubeconfig is `Invalid`, a missing credentials Secret `NotFound`, a missing right
/// `Denied`, and an infra cluster that is down `Unavailable`.
pub struct KubevirtProvider {
    credentials: CredentialResolver,
    loader: KubeconfigLoader,
    clients: ClientCache,
    timeout: Duration,
    vmi_presets: bool,
    isolate_ingress: bool,
    csi_secret: bool,
}

impl KubevirtProvider {
    /// A provider that finds kubeconfigs through a [`CredentialResolver`] or any secret source, such as
    /// the seed's [`kube::Client`]. It does not trust them: see [`with_loader`](Self::with_loader).
    pub fn new(credentials: impl Into<CredentialResolver>) -> Self {
        Self {
            credentials: credentials.into(),
            loader: KubeconfigLoader::untrusted(),
            clients: ClientCache::default(),
            timeout: DEFAULT_TIMEOUT,
            vmi_presets: false,
            isolate_ingress: false,
            csi_secret: true,
        }
    }

    /// Sets what Clusters' kubeconfigs may do. By default they may not run commands, read local files,
    /// name a proxy or use plain HTTP.
    #[must_use]
    pub fn with_loader(mut self, loader: KubeconfigLoader) -> Self {
        self.loader = loader;
        self.clients = ClientCache::default();
        self
    }

    /// Sets the deadline of each infra request, and of the wait for the CSI token (30 s).
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self.clients = ClientCache::default();
        self
    }

    /// Whether to copy the VMI presets in `default` and add `kubermatic-standard`, as KKP 2.21 did (off).
    #[must_use]
    pub fn with_presets(mut self, enabled: bool) -> Self {
        self.vmi_presets = enabled;
        self
    }

    /// Whether the default policies include `cluster-isolation-ingress`, which admits only traffic from
    /// within the namespace (off).
    #[must_use]
    pub fn with_ingress_isolation(mut self, enabled: bool) -> Self {
        self.isolate_ingress = enabled;
        self
    }

    /// Whether to keep the CSI Secret in the seed (on). Turn it off to leave that Secret to KKP.
    #[must_use]
    pub fn with_csi_secret(mut self, enabled: bool) -> Self {
        self.csi_secret = enabled;
        self
    }

    /// The infra objects that follow from a Cluster and its datacenter alone, without any request.
    /// The token Secret and VMI presets depend on the infra cluster, and are not among them.
    pub fn desired(&self, datacenter: &Datacenter, cluster: &Cluster) -> Result<Progress<Vec<Desired>>> {
        Ok(self.infra_objects(datacenter, cluster)?.map(InfraObjects::into_objects))
    }

    /// What [`reconcile`](CloudProvider::reconcile) would create, change or delete. This only reads.
    pub async fn plan(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Report>> {
        refuse_deleted(cluster)?;
        let desired = ready!(self.infra_objects(context.datacenter(), cluster)?);
        let (_, infra) = self.connect(cluster).await.inspect_err(|_| self.forget(&cluster.name_any()))?;
        let seed = self.seed(context);
        let observer = self.observer(&infra, seed.as_ref(), cluster, &desired);
        let snapshot = Box::pin(observer.snapshot_with(observer.read_infra())).await?;
        let actions = ready!(decide(cluster, &desired, snapshot));

        let mut report = Report::new();
        if !finalizers::has(cluster, FINALIZER) {
            report.push(cluster_updated(cluster));
        }
        report.extend(plan::report(actions, &desired, &infra.connection, &cluster.status.namespace_name)?);
        Ok(Progress::Done(report))
    }

    /// The client for a Cluster's infra cluster.
    pub async fn infra_client(&self, cluster: &Cluster) -> Result<InfraClient> {
        Ok(self.connect(cluster).await?.1)
    }

    async fn kubeconfig(&self, cluster: &Cluster) -> Result<SecretString> {
        cloud_block(cluster)?;
        let kubeconfig = KubevirtCredentials::try_from(self.credentials.resolve(cluster).await?)?.kubeconfig;
        self.clients.forget_if_rotated(&cluster.name_any(), &kubeconfig);
        Ok(kubeconfig)
    }

    fn load(&self, cluster: &Cluster, kubeconfig: &SecretString) -> Result<Connection> {
        let loaded = self.loader.load(kubeconfig.expose_secret());
        loaded.map_err(|error| error.with_context(format_args!("Cluster {}", cluster.name_any())))
    }

    async fn connect(&self, cluster: &Cluster) -> Result<(SecretString, InfraClient)> {
        let kubeconfig = self.kubeconfig(cluster).await?;
        let client = match self.clients.get(&kubeconfig) {
            Some(client) => client,
            None => InfraClient::new(self.load(cluster, &kubeconfig)?).await?.with_timeout(self.timeout),
        };
        Ok((kubeconfig, client))
    }

    fn infra_objects(&self, datacenter: &Datacenter, cluster: &Cluster) -> Result<Progress<InfraObjects>> {
        Ok(match InfraObjects::of(datacenter_block(datacenter)?, cluster, self.isolate_ingress)? {
            Some(objects) => Progress::Done(objects),
            None => Progress::waiting(
                format!("status.namespaceName of Cluster {} to be set", cluster.name_any()),
                RECHECK,
            ),
        })
    }

    /// `None` if the CSI Secret is left to another program.
    fn seed(&self, context: &CloudContext) -> Option<Ensurer> {
        context.seed_client().filter(|_| self.csi_secret).cloned().map(Ensurer::new)
    }

    fn observer<'a>(
        &self,
        infra: &'a InfraClient,
        seed: Option<&'a Ensurer>,
        cluster: &'a Cluster,
        desired: &'a InfraObjects,
    ) -> Observer<'a> {
        Observer {
            infra,
            seed,
            seed_namespace: &cluster.status.namespace_name,
            desired,
            wants_vmi_presets: self.vmi_presets,
        }
    }

    /// Deletes the CSI Secret and then the infra namespace.
    async fn delete_objects(&self, context: &CloudContext, cluster: &Cluster) -> Result<Report> {
        cluster.check_types()?;
        let mut report = Report::new();
        if cluster.status.namespace_name.is_empty() {
            return Ok(report);
        }
        if let Some(seed) = self.seed(context) {
            report.push(seed.delete(&secret::locator(&cluster.status.namespace_name)).await?);
        }
        report.push(match namespace_step(datacenter_block(context.datacenter())?, cluster) {
            NamespaceStep::Delete(namespace) => {
                delete_namespace(&self.infra_client(cluster).await?, &namespace).await?
            }
            NamespaceStep::Spare(change) => change,
        });
        Ok(report)
    }
}

/// Tells whether that worked. If so, the namespace is empty, which spares a first pass its reads.
async fn create_namespace_unread(infra: &InfraClient, desired: &InfraObjects) -> Result<bool> {
    if desired.is_shared {
        return Ok(false);
    }
    match infra.ensurer().converge(&desired.namespace, None).await {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(false),
        outcome => Ok(outcome?.change.outcome == Outcome::Created),
    }
}

fn cluster_updated(cluster: &Cluster) -> Change {
    Change::new("Cluster", None, cluster.name_any(), Outcome::Updated)
}

#[async_trait]
impl CloudProvider for KubevirtProvider {
    fn name(&self) -> &'static str {
        "kubevirt"
    }

    async fn default_spec(&self, context: &CloudContext, cluster: &mut Cluster) -> Result<()> {
        let datacenter = datacenter_block(context.datacenter())?;
        let mut block = cloud_block(cluster)?.clone();
        let mut existing = None;
        if shared_namespace(datacenter).is_none() {
            let infra = self.infra_client(cluster).await?;
            let api = Api::<StorageClass>::all(infra.client().clone());
            existing = Some(infra.call("list StorageClasses", api.list(&ListParams::default())).await?.items);
        }
        defaulting::apply(&mut block, datacenter, existing.as_deref());
        cluster.spec.cloud.kubevirt = Some(block);
        Ok(())
    }

    async fn validate(&self, context: &CloudContext, cluster: &Cluster) -> Result<()> {
        validation::check(datacenter_block(context.datacenter())?, cluster)?;
        self.load(cluster, &self.kubeconfig(cluster).await?).map(drop)
    }

    async fn reconcile(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        refuse_deleted(cluster)?;
        let name = cluster.name_any();
        let desired = ready!(self.infra_objects(context.datacenter(), cluster)?);
        let (kubeconfig, infra) = self.connect(cluster).await.inspect_err(|_| self.forget(&name))?;
        let infra = self.clients.keep(&name, &kubeconfig, infra);
        let Guarded { cluster, is_first } = finalizer::guard(context, cluster).await?;

        let seed = self.seed(context);
        let observer = self.observer(&infra, seed.as_ref(), &cluster, &desired);
        let infra_snapshot = async {
            if is_first && create_namespace_unread(&infra, &desired).await? {
                return Ok(InfraSnapshot::empty(SeenNamespace::JustCreated, &desired));
            }
            Box::pin(observer.read_infra()).await
        };
        let snapshot = Box::pin(observer.snapshot_with(infra_snapshot)).await?;
        if matches!(snapshot.infra.namespace, SeenNamespace::Missing) {
            // A stale Cluster must not bring back a namespace that its clean-up has deleted.
            refuse_deleted(&context.updater().refresh(&cluster).await?)?;
        }

        let actions = ready!(decide(&cluster, &desired, snapshot));
        let actor = Actor {
            infra: &infra,
            seed: seed.as_ref(),
            seed_namespace: &cluster.status.namespace_name,
            desired: &desired,
        };
        let mut report = Report::from_iter(is_first.then(|| cluster_updated(&cluster)));
        report.extend(ready!(Box::pin(actor.apply(actions)).await?));
        let mut done = Reconciled::new(cluster, report);
        done.warnings = missing_crd_warnings(&done.report);
        Ok(Progress::Done(done))
    }

    fn reconciles_periodically(&self) -> bool {
        true
    }

    async fn clean_up(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let done = match found(context.updater().refresh(cluster).await)? {
            Some(live) if finalizer::is_guarded(&live) => {
                if let Some(first) = finalizer::blocking(&live) {
                    return Ok(Progress::waiting(format!("the finalizer {first} to be removed"), RECHECK));
                }
                let mut report = self.delete_objects(context, &live).await?;
                let released = found(context.updater().update(&live, finalizer::release).await)?;
                report.push(cluster_updated(&live));
                Reconciled::new(released.unwrap_or(live), report)
            }
            live => Reconciled::new(live.unwrap_or_else(|| cluster.clone()), Report::new()),
        };
        self.forget(&cluster.name_any());
        Ok(Progress::Done(done))
    }

    fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        self.credentials.secrets(cluster)
    }

    fn published_secrets(&self) -> Vec<String> {
        self.csi_secret.then(|| secret::CSI_SECRET_NAME.into()).into_iter().collect()
    }

    async fn failure_domain(&self, _context: &CloudContext, cluster: &Cluster) -> String {
        let connection =
            self.kubeconfig(cluster).await.and_then(|kubeconfig| self.load(cluster, &kubeconfig));
        let Ok(connection) = connection else {
            self.forget(&cluster.name_any());
            return String::new();
        };
        connection.server().into()
    }

    fn forget(&self, cluster: &str) {
        self.clients.forget(cluster);
    }
}

impl fmt::Debug for KubevirtProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubevirtProvider")
            .field("loader", &self.loader)
            .field("presets", &self.vmi_presets)
            .field("cached_clients", &self.clients.len())
            .finish_non_exhaustive()
    }
}
