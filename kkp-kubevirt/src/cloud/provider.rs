//! The provider's settings, and the order of the steps in each of its calls.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::storage::v1::StorageClass;
use kkp_core::__private::api::{DEFAULT_TIMEOUT, ready, start_connecting};
use kkp_core::__private::error::found;
use kkp_core::cluster::CredentialsReference;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::kubeconfig::{Connection, KubeconfigLoader};
use kkp_core::{
    Change, CloudContext, CloudProvider, Cluster, Datacenter, Error, Outcome, Progress, Reconciled, Report,
    Result, Wakeup,
};
use kkp_credentials::__private::Rotations;
use kkp_credentials::CredentialResolver;
use kkp_credentials::providers::KubevirtCredentials;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use secrecy::SecretString;

use super::clean_up::{NamespaceStep, delete_namespace, namespace_step};
use super::decide::RECHECK;
use super::disputes::Disputes;
use super::finalizer::{self, refuse_deleted};
use super::observe::interests;
use super::pass::{Pass, Start};
use super::settings::Settings;
use super::tokens::Turns;
use crate::csi::secret;
use crate::csi::trial::CsiServer;
use crate::desired::objects::InfraObjects;
use crate::infra::action::missing_crd_warnings;
use crate::infra::client::InfraClient;
use crate::infra::clients::{Infra, InfraClients};
use crate::infra::users::Users;
use crate::spec::read::{cloud_block, datacenter_block, shared_namespace};
use crate::spec::{defaulting, validation};

/// The KubeVirt [`CloudProvider`]. Keep one for the life of the program: it reuses its connections.
///
/// Besides the infra namespace and its content, a reconcile keeps the Secret
/// [`CSI_SECRET_NAME`](crate::CSI_SECRET_NAME) in the seed, if the context has a seed client.
/// If the context has a [wake handle](CloudContext::with_wake_handle), as under `CloudController`, it watches
/// what it keeps until the Cluster is [forgotten](CloudProvider::forget), and asks for a pass when that changes.
///
/// ```no_run
/// use kkp_kubevirt::{CloudContext, Cluster, KubevirtProvider, Progress, kube};
///
/// # async fn run(seed: kube::Client, context: CloudContext, cluster: Cluster) -> kkp_kubevirt::Result<()> {
/// let provider = KubevirtProvider::new(seed).with_ingress_isolation(true);
/// if let Progress::Done(report) = provider.plan(&context, &cluster).await? {
///     print!("{report:#}");
/// }
/// # Ok(()) }
/// ```
///
/// A faulty spec or kubeconfig is `Invalid`, a missing credentials Secret `NotFound`, a missing right
/// `Denied`, and an infra cluster that is down `Unavailable`.
pub struct KubevirtProvider {
    credentials: CredentialResolver,
    rotations: Rotations,
    pub(crate) clients: Arc<InfraClients>,
    users: Users,
    settings: Settings,
    disputes: Disputes,
    turns: Turns,
}

impl KubevirtProvider {
    /// A provider that finds kubeconfigs through a [`CredentialResolver`] or any secret source, such as
    /// the seed's [`kube::Client`]. It does not trust them: see [`with_loader`](Self::with_loader).
    pub fn new(credentials: impl Into<CredentialResolver>) -> Self {
        Self {
            credentials: credentials.into(),
            rotations: Rotations::default(),
            clients: InfraClients::new(KubeconfigLoader::untrusted(), DEFAULT_TIMEOUT),
            users: Users::default(),
            settings: Settings::default(),
            disputes: Disputes::default(),
            turns: Turns::default(),
        }
    }

    /// Sets what Clusters' kubeconfigs may do. By default they may not run commands, read local files,
    /// name a proxy or use plain HTTP.
    #[must_use]
    pub fn with_loader(mut self, loader: KubeconfigLoader) -> Self {
        self.clients = InfraClients::new(loader, self.clients.timeout);
        self
    }

    /// Sets the deadline of each infra request, and of the wait for the CSI token (30 s).
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.clients = InfraClients::new(self.clients.loader.clone(), timeout);
        self
    }

    /// Whether to copy the VMI presets in `default` and add `kubermatic-standard`, as KKP 2.21 did (off).
    #[must_use]
    pub fn with_presets(mut self, enabled: bool) -> Self {
        self.settings.vmi_presets = enabled;
        self
    }

    /// Whether the default policies include `cluster-isolation-ingress`, which admits only traffic from
    /// within the namespace (off).
    #[must_use]
    pub fn with_ingress_isolation(mut self, enabled: bool) -> Self {
        self.settings.isolate_ingress = enabled;
        self
    }

    /// Whether to keep the CSI Secret in the seed (on). Turn it off to leave that Secret to KKP.
    #[must_use]
    pub fn with_csi_secret(mut self, enabled: bool) -> Self {
        self.settings.csi.secret = enabled;
        self
    }

    /// Whether to make a token for the CSI driver (on). Without one there is no CSI Secret either.
    /// A token or a Secret that exists is left alone.
    #[must_use]
    pub fn with_csi_token(mut self, enabled: bool) -> Self {
        self.settings.csi.token = enabled;
        self
    }

    /// Rotates each CSI token at this age (never). The published token works at every moment.
    ///
    /// That takes `patch` on the CSI account, and `get`, `watch` and `delete` on the Secrets beside it.
    #[must_use]
    pub fn with_csi_token_max_age(mut self, max_age: Duration) -> Self {
        self.settings.token_max_age = Some(max_age);
        self
    }

    /// Sets how long a rotated token stays valid at least, after the last CSI Secret has got the new one (5 min).
    /// Where the driver's Deployment can be read, it also stays until that has restarted.
    #[must_use]
    pub fn with_csi_token_overlap(mut self, overlap: Duration) -> Self {
        self.settings.token_overlap = overlap;
        self
    }

    /// Sends the CSI driver to another server than the Cluster's kubeconfig names, such as the API server behind a
    /// gateway. Of the connection that `choose` gives, the address and the TLS settings are used.
    ///
    /// KKP would write the other address, so it must not keep the same CSI Secret.
    #[must_use]
    pub fn with_csi_server(
        mut self,
        choose: impl Fn(&Cluster) -> Option<Connection> + Send + Sync + 'static,
    ) -> Self {
        self.settings.csi_server = Arc::new(choose);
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
        let infra = self.connect(cluster).await?;
        let other_server = (self.settings.csi_server)(cluster);
        let csi_server = CsiServer { infra: &infra.client, other: other_server.as_ref() };
        let is_guarded = finalizer::is_guarded_in(cluster, &desired.placement.place);
        let mut report = Report::from_iter((!is_guarded).then(|| cluster_updated(cluster)));
        report.extend(ready!(Box::pin(self.pass(context, cluster, &desired, csi_server).plan()).await?));
        Ok(Progress::Done(report))
    }

    /// A [`reconcile`](CloudProvider::reconcile) that also replaces the CSI token, whatever its age.
    ///
    /// A later reconcile deletes the old token after the [overlap](Self::with_csi_token_overlap), and the result's
    /// `next_pass_after` says when. To revoke a token at once, delete its Secret. If the new token does not sign
    /// in, the old one stays in use, and the result has a warning.
    pub async fn rotate_csi_token(
        &self,
        context: &CloudContext,
        cluster: &Cluster,
    ) -> Result<Progress<Reconciled>> {
        if !self.settings.csi.token {
            return Err(Error::invalid("there is no CSI token to rotate: `with_csi_token` is off"));
        }
        Box::pin(self.build(context, cluster, true)).await
    }

    /// The client for a Cluster's infra cluster.
    pub async fn infra_client(&self, cluster: &Cluster) -> Result<InfraClient> {
        Ok(self.connect(cluster).await?.client.clone())
    }

    async fn build(
        &self,
        context: &CloudContext,
        cluster: &Cluster,
        rotates: bool,
    ) -> Result<Progress<Reconciled>> {
        refuse_deleted(cluster)?;
        self.rotations.follow(&self.credentials, context, cluster);
        let desired = ready!(self.infra_objects(context.datacenter(), cluster)?);
        let infra = self.connect(cluster).await?;
        if !finalizer::is_guarded(cluster) {
            start_connecting(infra.client.client()).await;
        }
        let guarded = finalizer::guard(context, cluster, &desired.placement.place).await?;
        let watches = context.wake_handle().map(|handle| {
            self.users.watch(
                Wakeup::of(cluster),
                &infra,
                handle,
                interests(&desired, self.settings.vmi_presets),
            )
        });
        if watches.is_none() {
            self.users.keep(Wakeup::of(cluster), &infra);
        }
        let start = Start::choose(watches.as_deref(), guarded.is_first);

        let other_server = (self.settings.csi_server)(cluster);
        let csi_server = CsiServer { infra: &infra.client, other: other_server.as_ref() };
        let pass = self.pass(context, &guarded.cluster, &desired, csi_server);
        let mut passed = ready!(Box::pin(pass.run(start)).await?);
        if self.settings.csi.token {
            passed = ready!(Box::pin(pass.tend_tokens(passed, rotates, &self.turns)).await?);
        }

        let mut report = Report::from_iter(guarded.is_written.then(|| cluster_updated(cluster)));
        report.extend(passed.report);
        let mut done = Reconciled::new(guarded.cluster, report);
        done.warnings = passed.warnings;
        done.warnings.extend(missing_crd_warnings(&done.report));
        done.warnings.extend(desired.placement.warning());
        done.warnings.extend(watches.and_then(|watches| watches.warning()));
        done.next_pass_after = passed.next_pass_after;
        Ok(Progress::Done(done))
    }

    /// This leaves the Cluster's watches alone, since admission asks about Clusters that are never stored.
    async fn kubeconfig(&self, cluster: &Cluster) -> Result<SecretString> {
        cloud_block(cluster)?;
        Ok(KubevirtCredentials::try_from(self.credentials.resolve(cluster).await?)?.kubeconfig)
    }

    /// Credentials that are replaced or gone must not stay in use, but the watches outlive a seed that is briefly down.
    async fn kubeconfig_in_use(&self, cluster: &Cluster) -> Result<SecretString> {
        let outcome = self.kubeconfig(cluster).await;
        match &outcome {
            Ok(kubeconfig) => self.users.forget_if_rotated(&Wakeup::of(cluster), kubeconfig),
            Err(error) if error.kind() == kkp_core::ErrorKind::Unavailable => {}
            Err(_) => self.users.forget(&Wakeup::of(cluster)),
        }
        outcome
    }

    fn load(&self, cluster: &Cluster, kubeconfig: &SecretString) -> Result<Connection> {
        self.clients
            .load(kubeconfig)
            .map_err(|error| error.with_context(format_args!("Cluster {}", cluster.name_any())))
    }

    async fn connect(&self, cluster: &Cluster) -> Result<Arc<Infra>> {
        let connected = self.clients.connect(&self.kubeconfig_in_use(cluster).await?).await;
        connected.map_err(|error| error.with_context(format_args!("Cluster {}", cluster.name_any())))
    }

    fn infra_objects(&self, datacenter: &Datacenter, cluster: &Cluster) -> Result<Progress<InfraObjects>> {
        Ok(match InfraObjects::of(datacenter_block(datacenter)?, cluster, self.settings.isolate_ingress)? {
            Some(objects) => Progress::Done(objects),
            None => Progress::waiting(
                format!("status.namespaceName of Cluster {} to be set", cluster.name_any()),
                RECHECK,
            ),
        })
    }

    /// `None` if the CSI Secret is left to another program.
    fn seed(&self, context: &CloudContext) -> Option<Ensurer> {
        context.seed_client().filter(|_| self.settings.csi.publishes()).cloned().map(Ensurer::new)
    }

    fn pass<'a>(
        &'a self,
        context: &'a CloudContext,
        cluster: &'a Cluster,
        desired: &'a InfraObjects,
        csi_server: CsiServer<'a>,
    ) -> Pass<'a> {
        let seed = self.seed(context);
        Pass {
            context,
            cluster,
            desired,
            settings: &self.settings,
            csi_server,
            seed,
            disputes: &self.disputes,
        }
    }

    /// Deletes the CSI Secret and then the infra namespace.
    async fn delete_objects(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Report>> {
        cluster.check_types()?;
        let mut report = Report::new();
        if cluster.status.namespace_name.is_empty() {
            return Ok(Progress::Done(report));
        }
        if let Some(seed) = self.seed(context) {
            // This runs again for each look at a terminating namespace, so it writes only if it must.
            let secret = secret::locator(&cluster.status.namespace_name);
            let is_stored = seed.read(&secret).await?.is_some();
            report.push(if is_stored {
                seed.delete(&secret).await?
            } else {
                secret.change(Outcome::Unchanged)
            });
        }
        report.push(match namespace_step(context.datacenter(), cluster)? {
            NamespaceStep::Delete(namespace) => {
                let infra = self.connect(cluster).await?;
                self.users.keep(Wakeup::of(cluster), &infra);
                // A controller comes back, and has better uses for its worker meanwhile.
                let patience = context.wake_handle().map_or(self.clients.timeout, |_| Duration::ZERO);
                ready!(delete_namespace(&infra.client, &namespace, patience).await?)
            }
            NamespaceStep::Spare(change) => change,
        });
        Ok(Progress::Done(report))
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
            let kubeconfig = self.kubeconfig(cluster).await?;
            let infra = self.clients.connect(&kubeconfig).await?.client.clone();
            let api = Api::<StorageClass>::all(infra.client().clone());
            existing = Some(infra.call("list StorageClasses", api.list(&ListParams::default())).await?.items);
        }
        defaulting::apply(&mut block, datacenter, existing.as_deref());
        cluster.spec.cloud.kubevirt = Some(block);
        Ok(())
    }

    async fn validate(&self, context: &CloudContext, cluster: &Cluster) -> Result<()> {
        self.rotations.follow(&self.credentials, context, cluster);
        let spec = validation::check(datacenter_block(context.datacenter())?, cluster);
        match self.kubeconfig(cluster).await {
            Ok(kubeconfig) => validation::together(cluster, spec, self.load(cluster, &kubeconfig).map(drop)),
            Err(missing) => spec.and(Err(missing)),
        }
    }

    async fn reconcile(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        self.build(context, cluster, false).await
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
                let mut report = ready!(self.delete_objects(context, &live).await?);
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
        self.settings.csi.publishes().then(|| secret::CSI_SECRET_NAME.into()).into_iter().collect()
    }

    async fn failure_domain(&self, _context: &CloudContext, cluster: &Cluster) -> String {
        let connection =
            self.kubeconfig_in_use(cluster).await.and_then(|kubeconfig| self.load(cluster, &kubeconfig));
        connection.map(|connection| connection.server().into()).unwrap_or_default()
    }

    fn forget(&self, cluster: &str) {
        self.users.forget(&Wakeup::new(None, cluster));
        self.rotations.forget(cluster);
    }
}

impl fmt::Debug for KubevirtProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubevirtProvider")
            .field("loader", &self.clients.loader)
            .field("presets", &self.settings.vmi_presets)
            .field("cached_clients", &self.clients.len())
            .finish_non_exhaustive()
    }
}
