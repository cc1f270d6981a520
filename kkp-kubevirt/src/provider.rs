use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::storage::v1::StorageClass;
use kkp_core::__private::api::{DEFAULT_TIMEOUT, ready};
use kkp_core::__private::error::found;
use kkp_core::cluster::CredentialsReference;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::kubeconfig::{Connection, KubeconfigLoader};
use kkp_core::{
    Change, CloudContext, CloudProvider, Cluster, Datacenter, Error, ErrorKind, Outcome, Progress,
    Reconciled, Report, Result, finalizers,
};
use kkp_credentials::CredentialResolver;
use kkp_credentials::providers::KubevirtCredentials;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::clients::Clients;
use crate::layout::{CSI, Layout, object, shared_namespace};
use crate::pass::Pass;
use crate::validation::{self, cloud_block, datacenter_block};
use crate::{InfraClient, csi, defaulting};

/// KKP's finalizer that keeps a Cluster until its infra namespace is deleted.
pub const FINALIZER: &str = "kubermatic.k8c.io/cleanup-kubevirt-namespace";
/// Only older KKP releases add this one.
const CLONER_FINALIZER: &str = "kubermatic.k8c.io/cleanup-kubevirt-cloner-rbac";
/// Where seed and infra are one cluster, the backups are cleaned up from the namespace that we delete.
const BACKUP_FINALIZER: &str = "kubermatic.k8c.io/cleanup-etcdbackupconfigs";
const RECHECK: Duration = Duration::from_secs(5);

/// The KubeVirt [`CloudProvider`]. Keep one for the life of the program: it reuses its connections.
///
/// Besides the infra namespace and its content, a reconcile keeps the Secret
/// [`CSI_SECRET_NAME`](crate::CSI_SECRET_NAME) in the seed, if the context has a seed client.
pub struct KubevirtProvider {
    credentials: CredentialResolver,
    loader: KubeconfigLoader,
    clients: Clients,
    timeout: Duration,
    presets: bool,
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
            clients: Clients::default(),
            timeout: DEFAULT_TIMEOUT,
            presets: false,
            isolate_ingress: false,
            csi_secret: true,
        }
    }

    /// Sets what Clusters' kubeconfigs may do. By default they may not run commands, read local files,
    /// name a proxy or use plain HTTP.
    #[must_use]
    pub fn with_loader(mut self, loader: KubeconfigLoader) -> Self {
        self.loader = loader;
        self.clients = Clients::default();
        self
    }

    /// Sets the deadline of each infra request, and of the wait for the CSI token (30 s).
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self.clients = Clients::default();
        self
    }

    /// Whether to copy the presets in `default` and add `kubermatic-standard`, as KKP 2.21 did (off).
    #[must_use]
    pub fn with_presets(mut self, enabled: bool) -> Self {
        self.presets = enabled;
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
    /// The token Secret and presets depend on the infra cluster, and are not among them.
    pub fn desired(&self, datacenter: &Datacenter, cluster: &Cluster) -> Result<Progress<Vec<Desired>>> {
        Ok(self.layout(datacenter, cluster)?.map(Layout::into_objects))
    }

    /// What [`reconcile`](CloudProvider::reconcile) would create, change or delete. This only reads.
    pub async fn plan(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Report>> {
        Ok(Box::pin(self.run(context, cluster, true)).await?.map(|planned| planned.report))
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

    fn layout(&self, datacenter: &Datacenter, cluster: &Cluster) -> Result<Progress<Layout>> {
        let layout = Layout::of(datacenter_block(datacenter)?, cluster, self.isolate_ingress)?;
        let waiting = || {
            Progress::waiting(
                format!("status.namespaceName of Cluster {} to be set", cluster.name_any()),
                RECHECK,
            )
        };
        Ok(layout.map_or_else(waiting, Progress::Done))
    }

    fn seed(&self, context: &CloudContext, planning: bool) -> Option<Ensurer> {
        let ensurer = Ensurer::new(context.seed_client().filter(|_| self.csi_secret)?.clone());
        Some(if planning { ensurer.planning() } else { ensurer })
    }

    async fn run(
        &self,
        context: &CloudContext,
        cluster: &Cluster,
        planning: bool,
    ) -> Result<Progress<Reconciled>> {
        let name = cluster.name_any();
        refuse_deleted(cluster)?;
        let layout = ready!(self.layout(context.datacenter(), cluster)?);
        let (kubeconfig, mut infra) = self.connect(cluster).await.inspect_err(|_| self.forget(&name))?;
        let (mut cluster, mut report, mut is_first) = (cluster.clone(), Report::new(), false);
        if !planning {
            infra = self.clients.keep(&name, &kubeconfig, infra);
        }
        if !finalizers::has(&cluster, FINALIZER) {
            if !planning {
                let guard = |live: &mut Cluster| {
                    is_first =
                        !finalizers::has(live, FINALIZER) && live.metadata.deletion_timestamp.is_none();
                    if is_first {
                        finalizers::add(live, FINALIZER);
                    }
                };
                cluster = context.updater().update(&cluster, guard).await?;
                refuse_deleted(&cluster)?;
            }
            report.extend(
                (planning || is_first).then(|| Change::new("Cluster", None, &name, Outcome::Updated)),
            );
        }

        let (seed, seed_namespace) = (self.seed(context, planning), cluster.status.namespace_name.clone());
        let locator = csi::locator(&seed_namespace);
        let wants_token = seed.is_some() && !cluster.spec.disable_csi_driver;
        let pass = Pass { infra: &infra, layout: &layout, planning, presets: self.presets, wants_token };
        let read_secret = OptionFuture::from(seed.as_ref().map(|seed| seed.read(&locator)));
        let (survey, stored) = futures::join!(pass.survey(is_first), read_secret);
        let survey = survey?;
        if survey.namespace.as_ref().is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some())
        {
            return Ok(Progress::waiting(
                format!("infra namespace {} to finish terminating", layout.namespace.name()),
                RECHECK,
            ));
        }
        if survey.lacks_namespace() && !planning {
            // A stale Cluster must not bring back a namespace that its clean-up has deleted.
            refuse_deleted(&context.updater().refresh(&cluster).await?)?;
        }
        let (changes, token) = Box::pin(pass.apply(survey)).await?;
        let token = token.filter(|_| wants_token);
        let failure = match changes {
            Ok(changes) => {
                report.extend(changes);
                None
            }
            Err(error) if token.is_some() => Some(error),
            Err(error) => return Err(error),
        };

        let change = match (seed, stored.transpose()?.flatten(), token) {
            (None, ..) => locator.change(Outcome::Skipped("left to another program".into())),
            (Some(seed), stored, Some(token)) => {
                let kubeconfig = infra.connection.kubeconfig_with_token(CSI, &token);
                if let Some(ensured) = found(
                    seed.converge(&csi::desired(&seed_namespace, &kubeconfig, stored.as_ref()), stored).await,
                )? {
                    ensured.change
                } else {
                    let waiting = Progress::waiting(
                        format!("namespace {seed_namespace} to be created in the seed"),
                        RECHECK,
                    );
                    return failure.map_or(Ok(waiting), Err);
                }
            }
            (_, stored, None) if wants_token => {
                locator.change(if stored.is_some() { Outcome::Updated } else { Outcome::Created })
            }
            (Some(seed), Some(stored), None) => seed.delete_stored(locator.resource(), &stored).await?,
            (Some(_), None, None) => locator.change(Outcome::Skipped("spec.disableCsiDriver is set".into())),
        };
        report.push(change);
        failure.map_or(Ok(Progress::Done(Reconciled::new(cluster, report))), Err)
    }

    async fn delete_namespace(&self, datacenter: &Datacenter, cluster: &Cluster) -> Result<Change> {
        let shared = shared_namespace(datacenter_block(datacenter)?);
        let name = shared.unwrap_or(&cluster.status.namespace_name);
        let namespace = object::<Namespace>(None, name, json!({}));
        if shared.is_some() || name == "default" || name.starts_with("kube-") {
            let reason =
                if shared.is_some() { "other Clusters share it" } else { "it belongs to Kubernetes" };
            return Ok(namespace.change(Outcome::Skipped(reason.into())));
        }
        match self.infra_client(cluster).await?.ensurer(false).delete(&namespace).await {
            // Older servers answer so for a namespace that is terminating already.
            Err(error)
                if error.kind() == ErrorKind::Conflict
                    && error.to_string().contains("ensuring all content is removed") =>
            {
                Ok(namespace.change(Outcome::Unchanged))
            }
            outcome => outcome,
        }
    }
}

fn refuse_deleted(cluster: &Cluster) -> Result<()> {
    match cluster.metadata.deletion_timestamp {
        Some(_) => Err(Error::new(
            ErrorKind::Conflict,
            format!("Cluster {} is being deleted: clean it up", cluster.name_any()),
        )),
        None => Ok(()),
    }
}

#[async_trait]
impl CloudProvider for KubevirtProvider {
    fn name(&self) -> &'static str {
        "kubevirt"
    }

    async fn default_spec(&self, context: &CloudContext, cluster: &mut Cluster) -> Result<()> {
        let (datacenter, mut block) =
            (datacenter_block(context.datacenter())?, cloud_block(cluster)?.clone());
        let mut existing = None;
        if shared_namespace(datacenter).is_none() {
            let (infra, params) = (self.infra_client(cluster).await?, ListParams::default());
            let api = Api::<StorageClass>::all(infra.client().clone());
            existing = Some(infra.call("list StorageClasses", api.list(&params)).await?.items);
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
        Box::pin(self.run(context, cluster, false)).await
    }

    fn reconciles_periodically(&self) -> bool {
        true
    }

    async fn clean_up(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let (name, mut report) = (cluster.name_any(), Report::new());
        let live = found(context.updater().refresh(cluster).await)?;
        let mut cluster = live.clone().unwrap_or_else(|| cluster.clone());
        if live
            .is_some_and(|live| finalizers::has(&live, FINALIZER) || finalizers::has(&live, CLONER_FINALIZER))
        {
            let backups = finalizers::has(&cluster, BACKUP_FINALIZER).then_some(BACKUP_FINALIZER);
            if let Some(first) = finalizers::blocking_cloud_clean_up(&cluster).or(backups) {
                return Ok(Progress::waiting(format!("the finalizer {first} to be removed"), RECHECK));
            }
            cluster.check_types()?;
            if !cluster.status.namespace_name.is_empty() {
                if let Some(seed) = self.seed(context, false) {
                    report.push(seed.delete(&csi::locator(&cluster.status.namespace_name)).await?);
                }
                report.push(self.delete_namespace(context.datacenter(), &cluster).await?);
            }
            let release = |live: &mut Cluster| {
                finalizers::remove(live, FINALIZER);
                finalizers::remove(live, CLONER_FINALIZER);
            };
            cluster = found(context.updater().update(&cluster, release).await)?.unwrap_or(cluster);
            report.push(Change::new("Cluster", None, &name, Outcome::Updated));
        }
        self.forget(&name);
        Ok(Progress::Done(Reconciled::new(cluster, report)))
    }

    fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        self.credentials.secrets(cluster)
    }

    fn published_secrets(&self) -> Vec<String> {
        self.csi_secret.then(|| csi::CSI_SECRET_NAME.into()).into_iter().collect()
    }

    async fn failure_domain(&self, _context: &CloudContext, cluster: &Cluster) -> String {
        let connection =
            self.kubeconfig(cluster).await.and_then(|kubeconfig| self.load(cluster, &kubeconfig));
        connection
            .inspect_err(|_| self.forget(&cluster.name_any()))
            .map(|connection| connection.server().into())
            .unwrap_or_default()
    }

    fn forget(&self, cluster: &str) {
        self.clients.forget(cluster);
    }
}

impl fmt::Debug for KubevirtProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubevirtProvider")
            .field("loader", &self.loader)
            .field("presets", &self.presets)
            .field("cached_clients", &self.clients.len())
            .finish_non_exhaustive()
    }
}
