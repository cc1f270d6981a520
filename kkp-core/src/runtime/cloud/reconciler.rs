//! One pass of the cloud controller over a Cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use kube::Client;

use super::schedule;
use super::status::{StatusWriter, Verdict, has_been_up};
use crate::api::report::Report;
use crate::api::updater::{ClusterUpdater, KubeUpdater};
use crate::error::{Error, ErrorKind, Recovery, Result, found};
use crate::model::carried::to_json;
use crate::model::cluster::Cluster;
use crate::model::finalizers;
use crate::model::seed::Seed;
use crate::provider::cloud::{CloudContext, CloudProvider};
use crate::provider::progress::Progress;
use crate::runtime::controller::index::Index;
use crate::runtime::controller::options::ControllerOptions;
use crate::runtime::controller::reconciler::{Dependency, Next, Reconciler, digest};

pub(super) struct CloudReconciler {
    pub(super) client: Client,
    pub(super) seed_namespace: String,
    pub(super) seed_name: String,
    pub(super) seeds: Index<Arc<Seed>>,
    pub(super) providers: BTreeMap<String, Arc<dyn CloudProvider>>,
    /// Where Secrets are watched. `None` stands for everywhere.
    pub(super) secret_namespaces: Option<BTreeSet<String>>,
    pub(super) options: ControllerOptions,
    pub(super) status: StatusWriter,
}

/// How a provider's call ended, if it did not fail.
enum Ended {
    Built { cluster: Box<Cluster>, interval: Option<Duration> },
    CleanedUp,
    Waiting { on: String, check_after: Duration },
}

impl CloudReconciler {
    /// A malformed Cluster still has its provider, so that it gets an error instead of silence.
    fn provider(&self, cluster: &Cluster) -> Option<&dyn CloudProvider> {
        let cloud = &cluster.spec.cloud;
        let named = cloud.providers().next().is_none().then_some(cloud.provider_name.as_str());
        cloud.providers().chain(named).find_map(|name| self.providers.get(name)).map(|provider| &**provider)
    }

    fn context(&self, cluster: &Cluster) -> Result<CloudContext> {
        let Self { seed_namespace, seed_name, .. } = self;
        let missing =
            || Error::new(ErrorKind::NotFound, format!("Seed {seed_namespace}/{seed_name} does not exist"));
        let seed = self.seeds.get(seed_namespace, seed_name).ok_or_else(missing)?;
        Ok(CloudContext::new(self.client.clone(), seed.datacenter(&cluster.spec.cloud.dc)?.clone()))
    }

    async fn build(&self, provider: &dyn CloudProvider, cluster: &Cluster) -> Result<Ended> {
        cluster.check_types()?;
        cluster.spec.cloud.provider()?;
        let context = self.context(cluster)?;
        let interval = if provider.reconciles_periodically() {
            Some(schedule::interval(context.datacenter())?)
        } else {
            None
        };
        provider.validate(&context, cluster).await?;
        let progress = if has_been_up(cluster) {
            provider.reconcile(&context, cluster).await?
        } else {
            provider.initialize(&context, cluster).await?
        };
        Ok(match progress {
            Progress::Done(done) => {
                log_writes(&done.report);
                Ended::Built { cluster: Box::new(done.cluster), interval }
            }
            Progress::Waiting { on, check_after } => Ended::Waiting { on, check_after },
        })
    }

    async fn clean_up(&self, provider: &dyn CloudProvider, cluster: &Cluster) -> Result<Ended> {
        let progress = match finalizers::blocking_cloud_clean_up(cluster) {
            Some(first) => {
                Progress::waiting(format!("the finalizer {first} to be removed"), Duration::from_secs(5))
            }
            None => provider.clean_up(&self.context(cluster)?, cluster).await?,
        };
        Ok(match progress {
            Progress::Done(done) => {
                log_writes(&done.report);
                Ended::CleanedUp
            }
            Progress::Waiting { on, check_after } => Ended::Waiting { on, check_after },
        })
    }

    /// Writes how the pass ended to the status of the Cluster, as it was `before`.
    async fn record(&self, before: Cluster, ended: Result<Ended>) -> Result<Next> {
        match ended {
            Ok(Ended::CleanedUp) => Ok(Next::Idle),
            Ok(Ended::Built { cluster, interval }) => {
                let left =
                    interval.and_then(|interval| schedule::time_left(&before, interval, Timestamp::now()));
                let was_periodic = interval.is_some() && left.is_none();
                self.status.write(*cluster, &Verdict::Up { was_periodic }).await?;
                Ok(left.or(interval).map_or(Next::Idle, Next::After))
            }
            Ok(Ended::Waiting { on, check_after }) => {
                self.status.write(before, &Verdict::Waiting(format!("waiting for {on}"))).await?;
                Ok(Next::Waiting { on, check_after })
            }
            Err(error) if error.recovery() == Recovery::Reread => Err(error),
            Err(error) => {
                if let Err(unsaved) = self.status.write(before, &Verdict::Failed(format!("{error:#}"))).await
                {
                    tracing::warn!("{unsaved:#}");
                }
                Err(error)
            }
        }
    }
}

fn log_writes(report: &Report) {
    for change in report.writes() {
        tracing::info!("{change}");
    }
}

#[async_trait]
impl Reconciler for CloudReconciler {
    type Object = Cluster;
    const NAME: &'static str = "cloud";
    const REPORTER: &'static str = "kkp-cloud-controller";
    const REPORTS_WAITING: bool = true;

    fn takes(&self, cluster: &Cluster) -> bool {
        self.options.takes(cluster) && self.provider(cluster).is_some()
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
            if self.secret_namespaces.as_ref().is_some_and(|watched| !watched.contains(&secret.namespace)) {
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
        let updater: &ClusterUpdater = &KubeUpdater::new(self.client.clone());
        let Some(cluster) = found(updater.refresh(cached).await)?.filter(|live| self.takes(live)) else {
            return Ok(Next::Idle);
        };
        let Some(provider) = self.provider(&cluster) else { return Ok(Next::Idle) };
        let ended = match cluster.metadata.deletion_timestamp {
            Some(_) => self.clean_up(provider, &cluster).await,
            None => self.build(provider, &cluster).await,
        };
        self.record(cluster, ended).await
    }

    fn forget(&self, cluster: &str) {
        self.status.forget(cluster);
        self.providers.values().for_each(|provider| provider.forget(cluster));
    }
}
