use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use super::ControllerOptions;
use super::cloud_status::{self, StatusWriter, Verdict};
use super::skeleton::{Dependency, Next, Reconciler, digest, drive};
use super::watch::Index;
use crate::error::found;
use crate::model::to_json;
use crate::{
    CloudContext, CloudProvider, Cluster, ClusterUpdater, Error, ErrorKind, KubeUpdater, Progress,
    Reconciled, Recovery, Result, Seed, duration, finalizers, names,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(6 * 3600);

/// Drives [`CloudProvider`]s for the Clusters of one Seed, and leaves those of other providers alone.
///
/// A Cluster gets a pass when the controller starts, when its spec, address, datacenter or credentials
/// change, and, if its provider reconciles periodically, after the datacenter's
/// `providerReconciliationInterval` (6 h). The outcome is in the condition
/// `CloudControllerReconciledSuccessfully`. On deletion, clean-up waits until KKP has removed the
/// Cluster's nodes, load balancers and volumes.
#[derive(Clone)]
pub struct CloudController {
    client: Client,
    namespace: String,
    seed: String,
    providers: BTreeMap<String, Arc<dyn CloudProvider>>,
    /// `None` stands for all.
    secret_namespaces: Option<BTreeSet<String>>,
    options: ControllerOptions,
}

impl CloudController {
    /// A controller for the Seed `seed` in `namespace`, where it also watches for rotated Secrets.
    pub fn new(client: Client, namespace: impl Into<String>, seed: impl Into<String>) -> Self {
        let namespace = namespace.into();
        let secret_namespaces = Some([namespace.clone()].into());
        Self {
            client,
            namespace,
            seed: seed.into(),
            providers: BTreeMap::new(),
            secret_namespaces,
            options: ControllerOptions::new(),
        }
    }

    /// Registers a provider, in place of any of the same name.
    #[must_use]
    pub fn with_provider(mut self, provider: impl CloudProvider + 'static) -> Self {
        self.providers.insert(provider.name().into(), Arc::new(provider));
        self
    }

    /// Also watches this namespace for rotated Secrets. Only their metadata is fetched.
    #[must_use]
    pub fn with_secret_namespace(mut self, namespace: impl Into<String>) -> Self {
        if let Some(namespaces) = &mut self.secret_namespaces {
            namespaces.insert(namespace.into());
        }
        self
    }

    /// Watches all namespaces for rotated Secrets.
    #[must_use]
    pub fn with_all_secret_namespaces(mut self) -> Self {
        self.secret_namespaces = None;
        self
    }

    /// Sets the options.
    #[must_use]
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Runs until `shutdown` resolves and the running passes have ended. Only a malformed name in the
    /// settings is an error: whatever else fails is logged and retried.
    pub async fn run(&self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        names::check_name("Seed", &self.seed)?;
        self.secret_namespaces
            .iter()
            .flatten()
            .chain([&self.namespace])
            .try_for_each(|name| names::check_namespace(name))?;
        let (client, seeds, secrets) = (|| self.client.clone(), Index::default(), Index::default());
        let only_ours = Config::default().fields(&format!("metadata.name={}", self.seed));
        let keep = |seed: &Seed| Arc::new(seed.clone());
        let mut watches =
            vec![seeds.watch(Api::namespaced(client(), &self.namespace), only_ours, keep, |_, old, new| {
                changed(old, new)
            })];
        let apis: Vec<Api<PartialObjectMeta<Secret>>> = match &self.secret_namespaces {
            Some(namespaces) => {
                namespaces.iter().map(|namespace| Api::namespaced(client(), namespace)).collect()
            }
            None => vec![Api::all(client())],
        };
        watches.extend(apis.into_iter().map(|api| {
            secrets.watch_secrets(api, Config::default(), |secret| digest(secret.resource_version()))
        }));
        for name in self.providers.values().flat_map(CloudProvider::published_secrets) {
            names::check_name("Secret", &name)?;
            let (api, by_name) = (
                Api::<PartialObjectMeta<Secret>>::all(client()),
                Config::default().fields(&format!("metadata.name={name}")),
            );
            // Its creation is the provider's own doing.
            let affected = |(namespace, name), old: Option<&u64>, _: Option<&u64>| {
                old.map(|_| Dependency::Secret { namespace, name }).into_iter().collect()
            };
            watches.push(Index::default().watch(
                api,
                by_name,
                |secret| digest(secret.resource_version()),
                affected,
            ));
        }
        let reconciler = Cloud { settings: self.clone(), seeds, status: StatusWriter::new(client()) };
        drive(reconciler, (Api::all(client()), Config::default()), watches, &self.options, shutdown).await;
        Ok(())
    }
}

fn changed(old: Option<&Arc<Seed>>, new: Option<&Arc<Seed>>) -> Vec<Dependency> {
    let [old, new] = [old, new].map(|seed| seed.map(|seed| &seed.spec.datacenters));
    let differs = |name: &&String| old.and_then(|all| all.get(*name)) != new.and_then(|all| all.get(*name));
    let names: BTreeSet<_> = old.into_iter().chain(new).flat_map(BTreeMap::keys).filter(differs).collect();
    names.into_iter().cloned().map(Dependency::Datacenter).collect()
}

struct Cloud {
    settings: CloudController,
    seeds: Index<Arc<Seed>>,
    status: StatusWriter,
}

impl Cloud {
    /// A malformed Cluster still has its provider, so that it gets an error instead of silence.
    fn provider(&self, cluster: &Cluster) -> Option<&dyn CloudProvider> {
        let cloud = &cluster.spec.cloud;
        let named = cloud.providers().next().is_none().then_some(cloud.provider_name.as_str());
        cloud
            .providers()
            .chain(named)
            .find_map(|name| self.settings.providers.get(name))
            .map(|provider| &**provider)
    }

    fn context(&self, cluster: &Cluster) -> Result<CloudContext> {
        let CloudController { client, namespace, seed, .. } = &self.settings;
        let missing = || Error::new(ErrorKind::NotFound, format!("Seed {namespace}/{seed} does not exist"));
        let seed = self.seeds.get(namespace, seed).ok_or_else(missing)?;
        Ok(CloudContext::new(client.clone(), seed.datacenter(&cluster.spec.cloud.dc)?.clone()))
    }

    /// Also returns the interval, for a provider that has one.
    async fn act(
        &self,
        provider: &dyn CloudProvider,
        cluster: &Cluster,
    ) -> Result<(Progress<Reconciled>, Option<Duration>)> {
        if cluster.metadata.deletion_timestamp.is_some() {
            if let Some(first) = finalizers::blocking_cloud_clean_up(cluster) {
                return Ok((
                    Progress::waiting(format!("the finalizer {first} to be removed"), Duration::from_secs(5)),
                    None,
                ));
            }
            return Ok((provider.clean_up(&self.context(cluster)?, cluster).await?, None));
        }
        cluster.check_types()?;
        cluster.spec.cloud.provider()?;
        let context = self.context(cluster)?;
        let interval =
            duration::parse_or(&context.datacenter().spec.provider_reconciliation_interval, DEFAULT_INTERVAL);
        let malformed =
            || Error::invalid("the datacenter's providerReconciliationInterval is not a duration such as 6h");
        let interval = provider
            .reconciles_periodically()
            .then(|| interval.map(|interval| interval.max(Duration::from_secs(1))).ok_or_else(malformed))
            .transpose()?;
        provider.validate(&context, cluster).await?;
        let progress = if cloud_status::has_been_up(cluster) {
            provider.reconcile(&context, cluster).await?
        } else {
            provider.initialize(&context, cluster).await?
        };
        Ok((progress, interval))
    }
}

#[async_trait]
impl Reconciler for Cloud {
    type Object = Cluster;
    const NAME: &'static str = "cloud";
    const REPORTER: &'static str = "kkp-cloud-controller";
    const REPORTS_WAITING: bool = true;

    fn takes(&self, cluster: &Cluster) -> bool {
        self.settings.options.takes(cluster) && self.provider(cluster).is_some()
    }

    fn fingerprint(&self, cluster: &Cluster) -> u64 {
        let is_deleted = cluster.metadata.deletion_timestamp.is_some();
        digest((
            to_json(&cluster.spec),
            &cluster.status.namespace_name,
            &cluster.status.address.ip,
            is_deleted,
        ))
    }

    /// Clearing it is how KKP's users force a pass.
    fn is_stamped(&self, cluster: &Cluster) -> bool {
        cluster.status.last_provider_reconciliation.is_some()
    }

    fn dependencies(&self, cluster: &Cluster) -> Vec<Dependency> {
        let mut all = vec![Dependency::Datacenter(cluster.spec.cloud.dc.clone())];
        let Some(provider) = self.provider(cluster) else { return all };
        for secret in provider.secrets(cluster) {
            if self
                .settings
                .secret_namespaces
                .as_ref()
                .is_some_and(|watched| !watched.contains(&secret.namespace))
            {
                tracing::warn!(
                    "a rotation of Secret {}/{} goes unnoticed: add its namespace with `with_secret_namespace`",
                    secret.namespace,
                    secret.name
                );
            }
            all.push(Dependency::Secret { namespace: secret.namespace, name: secret.name });
        }
        let namespace = &cluster.status.namespace_name;
        all.extend(
            provider
                .published_secrets()
                .into_iter()
                .map(|name| Dependency::Secret { namespace: namespace.clone(), name }),
        );
        all
    }

    async fn failure_domain(&self, cluster: &Cluster) -> String {
        let (Some(provider), Ok(context)) = (self.provider(cluster), self.context(cluster)) else {
            return String::new();
        };
        format!("{} {}", provider.name(), provider.failure_domain(&context, cluster).await)
    }

    async fn reconcile(&self, cached: &Cluster) -> Result<Next> {
        let updater: &ClusterUpdater = &KubeUpdater::new(self.settings.client.clone());
        let Some(cluster) = found(updater.refresh(cached).await)?.filter(|live| self.takes(live)) else {
            return Ok(Next::Idle);
        };
        let Some(provider) = self.provider(&cluster) else { return Ok(Next::Idle) };
        match self.act(provider, &cluster).await {
            Ok((Progress::Done(done), interval)) => {
                for change in done.report.writes() {
                    tracing::info!("{change}");
                }
                if cluster.metadata.deletion_timestamp.is_some() {
                    return Ok(Next::Idle);
                }
                let left = interval.and_then(|interval| time_left(&cluster, interval));
                self.status
                    .write(done.cluster, &Verdict::Up { stamp: interval.is_some() && left.is_none() })
                    .await?;
                Ok(left.or(interval).map_or(Next::Idle, Next::After))
            }
            Ok((Progress::Waiting { on, check_after }, _)) => {
                self.status.write(cluster, &Verdict::Waiting(format!("waiting for {on}"))).await?;
                Ok(Next::Waiting { on, check_after })
            }
            Err(error) if error.recovery() == Recovery::Reread => Err(error),
            Err(error) => {
                if let Err(unsaved) = self.status.write(cluster, &Verdict::Failed(format!("{error:#}"))).await
                {
                    tracing::warn!("{unsaved:#}");
                }
                Err(error)
            }
        }
    }

    fn forget(&self, cluster: &str) {
        self.status.forget(cluster);
        self.settings.providers.values().for_each(|provider| provider.forget(cluster));
    }
}

/// How long until the periodic pass is due, if it is not yet.
fn time_left(cluster: &Cluster, interval: Duration) -> Option<Duration> {
    let since = Timestamp::now().duration_since(cluster.status.last_provider_reconciliation.as_ref()?.0);
    interval.checked_sub(since.try_into().unwrap_or_default()).filter(|left| !left.is_zero())
}

impl fmt::Debug for CloudController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudController")
            .field("seed", &self.seed)
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}
