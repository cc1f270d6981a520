//! One pass of the cloud controller over a Cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::Client;

use super::schedule;
use super::status::{StatusWriter, Verdict, has_been_up};
use crate::api::report::{Outcome, Warning};
use crate::api::updater::{ClusterUpdater, KubeUpdater};
use crate::error::{Error, ErrorKind, Result, found};
use crate::model::cluster::Cluster;
use crate::model::finalizers;
use crate::model::seed::Seed;
use crate::provider::cloud::{CloudContext, CloudProvider, Reconciled};
use crate::provider::progress::Progress;
use crate::provider::secret_versions::with_known_secret_versions;
use crate::provider::wakeups::WakeHandle;
use crate::runtime::{Cache, ControllerOptions, Dependency, Next, Pass, Reconciler};

pub(super) struct CloudReconciler {
    pub(super) client: Client,
    pub(super) seed_namespace: String,
    pub(super) seed_name: String,
    pub(super) seeds: Cache<Arc<Seed>>,
    /// The version of each Secret that may hold credentials.
    pub(super) credentials: Cache<Option<String>>,
    pub(super) providers: BTreeMap<String, Arc<dyn CloudProvider>>,
    /// Where Secrets are watched. `None` stands for everywhere.
    pub(super) secret_namespaces: Option<BTreeSet<String>>,
    pub(super) options: ControllerOptions,
    pub(super) status: StatusWriter,
    pub(super) wake_handle: WakeHandle,
}

/// How a provider's call ended, if it did not fail.
enum Ended {
    Built { done: Box<Reconciled>, interval: Option<Duration> },
    CleanedUp(Box<Reconciled>),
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
        let seed = self.seeds.get(Some(seed_namespace), seed_name).ok_or_else(missing)?;
        let datacenter = seed.datacenter(&cluster.spec.cloud.dc)?.clone();
        Ok(CloudContext::new(self.client.clone(), datacenter).with_wake_handle(self.wake_handle.clone()))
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
            Progress::Done(done) => Ended::Built { done: Box::new(done), interval },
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
            Progress::Done(done) => Ended::CleanedUp(Box::new(done)),
            Progress::Waiting { on, check_after } => Ended::Waiting { on, check_after },
        })
    }

    /// Writes how the pass ended to the status of the Cluster, as it was `before`.
    async fn record(&self, before: Cluster, ended: Result<Ended>, pass: &Pass) -> Result<Next> {
        match ended {
            Ok(Ended::CleanedUp(done)) => {
                report(&done, pass);
                Ok(done.next_pass_after.map_or(Next::Idle, Next::After))
            }
            Ok(Ended::Built { done, interval }) => {
                report(&done, pass);
                let left =
                    interval.and_then(|interval| schedule::time_left(&before, interval, Timestamp::now()));
                let was_periodic = interval.is_some() && left.is_none();
                self.status.write(done.cluster, &Verdict::Up { was_periodic }).await?;
                let soonest = [left.or(interval), done.next_pass_after].into_iter().flatten().min();
                Ok(soonest.map_or(Next::Idle, Next::After))
            }
            Ok(Ended::Waiting { on, check_after }) => {
                self.status.write(before, &Verdict::Waiting(format!("waiting for {on}"))).await?;
                Ok(Next::Waiting { on, check_after })
            }
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists) => {
                Err(error)
            }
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

pub(super) fn datacenter(name: &str) -> Dependency {
    Dependency::custom("Datacenter", name)
}

fn report(done: &Reconciled, pass: &Pass) {
    for change in &done.report {
        if change.is_write() {
            tracing::info!("{change}");
        } else if change.outcome == Outcome::Drifted {
            let message = format!(
                "{} {} differs from what is asked for, and cannot be changed: delete it to have it made anew",
                change.kind, change.name
            );
            pass.warn(Warning::new("Drifted", message));
        }
    }
    for warning in &done.warnings {
        pass.warn(warning.clone());
    }
}

#[async_trait]
impl Reconciler for CloudReconciler {
    type Object = Cluster;

    fn takes(&self, cluster: &Cluster) -> bool {
        self.options.takes(cluster) && self.provider(cluster).is_some()
    }

    fn needs_pass(&self, old: &Cluster, new: &Cluster) -> bool {
        // That is how KKP's users force a pass.
        let is_stamp_cleared = old.status.last_provider_reconciliation.is_some()
            && new.status.last_provider_reconciliation.is_none();
        is_stamp_cleared
            || old.spec != new.spec
            || old.status.namespace_name != new.status.namespace_name
            || old.status.address.ip != new.status.address.ip
            || old.metadata.deletion_timestamp != new.metadata.deletion_timestamp
    }

    fn dependencies(&self, cluster: &Cluster) -> Vec<Dependency> {
        let mut all = vec![datacenter(&cluster.spec.cloud.dc)];
        let Some(provider) = self.provider(cluster) else { return all };
        for secret in provider.secrets(cluster) {
            if self.secret_namespaces.as_ref().is_some_and(|watched| !watched.contains(&secret.namespace)) {
                tracing::warn!(
                    "a rotation of Secret {}/{} goes unnoticed: add its namespace with `with_secret_namespace`",
                    secret.namespace,
                    secret.name
                );
            }
            all.push(Dependency::on::<Secret>(Some(&secret.namespace), &secret.name));
        }
        let namespace = &cluster.status.namespace_name;
        all.extend(
            provider
                .published_secrets()
                .into_iter()
                .map(|name| Dependency::on::<Secret>(Some(namespace), &name)),
        );
        all
    }

    async fn failure_domain(&self, cluster: &Cluster) -> String {
        let (Some(provider), Ok(context)) = (self.provider(cluster), self.context(cluster)) else {
            return String::new();
        };
        format!("{} {}", provider.name(), provider.failure_domain(&context, cluster).await)
    }

    async fn held_up(&self, cluster: &Cluster, on: &str) {
        if let Err(unsaved) = self
            .status
            .write_unless_complained(cluster.clone(), &Verdict::Waiting(format!("waiting for {on}")))
            .await
        {
            tracing::warn!("{unsaved:#}");
        }
    }

    async fn reconcile(&self, cached: &Cluster, pass: &Pass) -> Result<Next> {
        let updater: &ClusterUpdater = &KubeUpdater::new(self.client.clone());
        let Some(cluster) = found(updater.refresh(cached).await)?.filter(|live| self.takes(live)) else {
            return Ok(Next::Idle);
        };
        let Some(provider) = self.provider(&cluster) else { return Ok(Next::Idle) };
        let work = async {
            match cluster.metadata.deletion_timestamp {
                Some(_) => self.clean_up(provider, &cluster).await,
                None => self.build(provider, &cluster).await,
            }
        };
        let credentials = self.credentials.clone();
        let ended = with_known_secret_versions(
            move |namespace, name| credentials.get(Some(namespace), name).flatten(),
            work,
        )
        .await;
        self.record(cluster, ended, pass).await
    }

    fn forget(&self, _namespace: Option<&str>, cluster: &str) {
        self.status.forget(cluster);
        self.providers.values().for_each(|provider| provider.forget(cluster));
    }
}
