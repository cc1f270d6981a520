//! Leader election on a Lease.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, select};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout_at};

#[cfg(feature = "metrics")]
use super::metrics::Metrics;
use super::readiness::Readiness;
use super::shutdown::Shutdown;
use crate::api::request::call_within;
use crate::error::{Error, Recovery, Result, found};
use crate::syntax::names;

/// Lets one of several replicas work, through a Lease that client-go's leader election understands.
///
/// Every write carries the Lease's `resourceVersion`, and expiry is measured on the local clock alone.
/// A leader that cannot renew stops at the renew deadline, before any other may start. The [module](super)
/// has an example. Only malformed settings and the work's own error end it: a failed request is retried.
#[derive(Clone)]
pub struct LeaderElection {
    client: Client,
    namespace: String,
    name: String,
    identity: String,
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
    readiness: Readiness,
    #[cfg(feature = "metrics")]
    metrics: Option<Metrics>,
}

/// The Lease as last seen.
struct Observed {
    lease: Lease,
    /// Since when it has looked like that.
    since: Instant,
}

impl Observed {
    fn now(lease: Lease) -> Self {
        Self { lease, since: Instant::now() }
    }
}

impl LeaderElection {
    /// An election on the Lease `name` in `namespace`, under a random identity.
    pub fn new(client: Client, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            client,
            namespace: namespace.into(),
            name: name.into(),
            identity: format!("kkp_{:016x}", RandomState::new().hash_one(std::process::id())),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
            readiness: Readiness::new(),
            #[cfg(feature = "metrics")]
            metrics: None,
        }
    }

    /// Sets the name under which this replica holds the Lease. No other live replica may have it.
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = identity.into();
        self
    }

    /// Sets how long others wait for a silent leader (15 s), how long the leader works without a
    /// renewal (10 s), and how often each replica asks (2 s). Each must be shorter than the one before.
    #[must_use]
    pub fn with_timing(
        mut self,
        lease_duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Self {
        self.lease_duration = lease_duration;
        self.renew_deadline = renew_deadline;
        self.retry_period = retry_period;
        self
    }

    /// Reports to this handle once the Lease has been read.
    #[must_use]
    pub fn with_readiness(mut self, readiness: Readiness) -> Self {
        self.readiness = readiness;
        self
    }

    /// Shows in these metrics whether this replica leads.
    #[cfg(feature = "metrics")]
    #[must_use]
    pub fn with_metrics(mut self, metrics: Metrics) -> Self {
        self.metrics = Some(metrics);
        self
    }

    /// Runs `work` while this replica leads, and hands it the shutdown future.
    ///
    /// If leadership is lost, the work is dropped at once, and started anew on regaining it. When the
    /// work returns, the Lease is released and so does this. On standby, shutdown ends it directly.
    pub async fn run<F: Future<Output = Result<()>>>(
        &self,
        shutdown: impl Future<Output = ()> + Send + 'static,
        mut work: impl FnMut(Shutdown) -> F,
    ) -> Result<()> {
        self.check()?;
        let shutdown = Shutdown::on(shutdown);
        let readiness = self.readiness.part(Vec::new());
        let is_leading = Arc::new(AtomicBool::new(false));
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.metrics {
            metrics.add_election(format!("{}/{}", self.namespace, self.name), &is_leading);
        }
        let mut observed = None;
        while shutdown.clone().now_or_never().is_none() {
            let asked = Instant::now();
            let claim = self.claim(&mut observed).await;
            if claim.is_ok() {
                readiness.set_started();
            }
            match claim {
                Ok(true) => {
                    is_leading.store(true, Ordering::Relaxed);
                    let outcome = self.lead(&mut observed, asked, work(shutdown.clone())).await;
                    is_leading.store(false, Ordering::Relaxed);
                    if let Some(outcome) = outcome {
                        self.release().await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
                        return outcome;
                    }
                    tracing::warn!(identity = self.identity, "no longer leading: work has stopped");
                }
                Ok(false) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
            let other_claim = self.held_by_other(observed.as_ref()).unwrap_or(Duration::MAX);
            select(pin!(sleep(self.retry_period.min(other_claim))), shutdown.clone()).await;
        }
        Ok(())
    }

    /// Runs the work beside the renewals. `None` if leadership was lost before it ended.
    async fn lead<T>(
        &self,
        observed: &mut Option<Observed>,
        claimed: Instant,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        tracing::info!(identity = self.identity, "leading");
        match select(pin!(self.hold(observed, claimed)), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => Some(outcome),
        }
    }

    fn check(&self) -> Result<()> {
        names::check_namespace(&self.namespace)?;
        names::check_name("Lease", &self.name)?;
        let timing = [
            Duration::ZERO,
            self.retry_period,
            self.renew_deadline,
            self.lease_duration,
            Duration::from_secs(86_400),
        ];
        if !timing.is_sorted_by(|a, b| a < b) {
            return Err(Error::invalid(
                "leader election needs 0 < retry period < renew deadline < lease duration < 24 h",
            ));
        }
        if self.identity.is_empty() {
            Err(Error::invalid("leader election needs an identity"))
        } else {
            Ok(())
        }
    }

    /// Renews until another holds the Lease or the deadline passes. It counts from when the last
    /// renewal was sent, since others may count from the moment that it arrived.
    async fn hold(&self, observed: &mut Option<Observed>, mut renewed: Instant) {
        loop {
            let renewal = async {
                sleep(self.retry_period).await;
                (Instant::now(), self.claim(observed).await)
            };
            match timeout_at(renewed + self.renew_deadline, renewal).await {
                Ok((asked, Ok(true))) => renewed = asked,
                Ok((_, Err(error))) => tracing::warn!("{error:#}"),
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    /// How much longer another replica's claim lasts.
    fn held_by_other(&self, observed: Option<&Observed>) -> Option<Duration> {
        let Observed { lease, since } = observed?;
        holder(lease).filter(|holder| *holder != self.identity)?;
        let seconds = lease.spec.as_ref()?.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        seconds.map_or(self.lease_duration, Duration::from_secs).checked_sub(since.elapsed())
    }

    /// Takes or renews the Lease, and tells whether this replica now holds it.
    async fn claim(&self, observed: &mut Option<Observed>) -> Result<bool> {
        let own =
            observed.as_ref().map(|seen| &seen.lease).filter(|lease| holder(lease) == Some(&self.identity));
        if let Some(lease) = own
            && let Some(renewed) = self.write(self.claimed(lease.clone())).await?
        {
            *observed = Some(Observed::now(renewed));
            return Ok(true);
        }
        let stored = self.read().await?;
        // A deleted Lease leaves the last claim in force: its holder may not know yet.
        if let Some(lease) = &stored {
            let unchanged = observed.take().filter(|seen| seen.lease.spec == lease.spec);
            let since = unchanged.map_or_else(Instant::now, |seen| seen.since);
            *observed = Some(Observed { lease: lease.clone(), since });
        }
        if self.held_by_other(observed.as_ref()).is_some() {
            return Ok(false);
        }
        let Some(taken) = self.write(self.claimed(stored.unwrap_or_default())).await? else {
            return Ok(false);
        };
        *observed = Some(Observed::now(taken));
        Ok(true)
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        let is_own = holder(&lease) == Some(&self.identity);
        let exists = lease.metadata.resource_version.is_some();
        let spec = lease.spec.get_or_insert_default();
        if !is_own {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.unwrap_or_default().saturating_add(exists.into()));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = self.lease_duration.as_millis().div_ceil(1000).try_into().ok();
        lease.metadata.name = Some(self.name.clone());
        lease
    }

    async fn release(&self) -> Result<()> {
        // A renewal that was dropped in flight may still land between the read and the write.
        for _ in 0..2 {
            let Some(mut lease) = self.read().await?.filter(|lease| holder(lease) == Some(&self.identity))
            else {
                break;
            };
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            if self.write(lease).await?.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>> {
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        let action = format!("read Lease {}/{}", self.namespace, self.name);
        found(call_within(self.renew_deadline / 2, action, api.get(&self.name)).await)
    }

    /// `None` if someone else wrote first.
    async fn write(&self, lease: Lease) -> Result<Option<Lease>> {
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        let params = PostParams::default();
        let exists = lease.metadata.resource_version.is_some();
        let request = async {
            if exists {
                api.replace(&self.name, &params, &lease).await
            } else {
                api.create(&params, &lease).await
            }
        };
        let action = format!("write Lease {}/{}", self.namespace, self.name);
        match call_within(self.renew_deadline / 2, action, request).await {
            Err(error) if error.recovery() == Recovery::Reread => Ok(None),
            outcome if exists => found(outcome),
            outcome => outcome.map(Some),
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl fmt::Debug for LeaderElection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LeaderElection")
            .field("lease", &self.name)
            .field("identity", &self.identity)
            .finish_non_exhaustive()
    }
}
