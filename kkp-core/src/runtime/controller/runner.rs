//! Runs one pass over an object: finds it a worker, calls the reconciler, and reports how it ended.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::Store;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span};

use super::dependency::Key;
use super::events::Events;
use super::follow_up::{FollowUp, Note};
use super::options::ControllerOptions;
use super::reconciler::{Next, Pass, Reconciler};
use super::stored::Stored;
use super::tracker::Tracker;
use super::workers::{Domains, Workers};
use crate::api::watch::WatchHealth;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

/// A provider that asks for no delay must not make the controller spin.
const SHORTEST_DELAY: Duration = Duration::from_millis(50);
/// kube's scheduler cannot hold a delay of years.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 24 * 3600);
const DOMAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What a controller's passes share.
pub(super) struct Runner<R: Reconciler> {
    pub(super) name: String,
    /// The kind and the API version, for events.
    pub(super) kind: ObjectReference,
    pub(super) reconciler: R,
    pub(super) options: ControllerOptions,
    pub(super) objects: Store<Stored>,
    pub(super) tracker: Mutex<Tracker>,
    /// For asking for failure domains.
    pub(super) lookups: Workers,
    pub(super) workers: Workers,
    pub(super) domains: Domains,
    pub(super) events: Events,
    pub(super) publishes_waits: bool,
    pub(super) watches: Vec<Arc<WatchHealth>>,
    /// Each pass that waits for a worker holds a clone.
    pub(super) queue: Arc<()>,
    /// The caller's span.
    pub(super) span: Span,
}

/// How a call of the reconciler ended.
struct Ended {
    result: Result<Next>,
    pass: Pass,
}

impl<R: Reconciler> Runner<R> {
    /// At the level of errors, so that each log line names its object whatever the filter.
    pub(super) fn span_of(&self, key: &Key) -> Span {
        tracing::error_span!(parent: &self.span, "pass", controller = %self.name, object = %key)
    }

    /// A pass has its own task, which is aborted if the controller is dropped.
    pub(super) async fn run(self: Arc<Self>, key: Key) -> Action {
        if !lock(&self.tracker).contains(&key) {
            return Action::await_change();
        }
        let span = self.span_of(&key);
        let mut task = JoinSet::new();
        task.spawn(self.clone().run_when_free(key.clone()).instrument(span.clone()));
        let ended = task.join_next().await.and_then(Result::ok).unwrap_or_else(|| {
            Some(Ended {
                result: Err(Error::new(ErrorKind::Failed, "the pass panicked")),
                pass: Pass::default(),
            })
        });
        let delay = match ended {
            Some(ended) => Box::pin(self.follow_up(&key, ended).instrument(span)).await,
            None => None,
        };
        if !lock(&self.tracker).contains(&key) {
            // It went while the pass ran, which may have cached something anew.
            self.reconciler.forget(key.namespace(), key.name());
            return Action::await_change();
        }
        match delay {
            Some(delay) => Action::requeue(delay.clamp(SHORTEST_DELAY, LONGEST_DELAY)),
            None => Action::await_change(),
        }
    }

    /// `None` if the controller shuts down, or the object goes, before its turn.
    async fn run_when_free(self: Arc<Self>, key: Key) -> Option<Ended> {
        let in_queue = self.queue.clone();
        let name = self.lookups.run(|| self.failure_domain(&key)).await?;
        let domain = self.domains.get(&name);
        let _place = domain.admit(|| self.report_held_up(&key, &name)).await?;
        let start = || {
            drop(in_queue);
            self.reconcile(&key)
        };
        self.workers.run(start).await?
    }

    /// The object as it is now, if it is still this controller's.
    fn latest(&self, key: &Key) -> Option<Result<R::Object>> {
        let stored = self.objects.get(&Stored::reference(key))?;
        lock(&self.tracker).contains(key).then(|| stored.decode())
    }

    async fn failure_domain(&self, key: &Key) -> String {
        let Some(Ok(object)) = self.latest(key) else { return String::new() };
        timeout(DOMAIN_TIMEOUT, self.reconciler.failure_domain(&object)).await.unwrap_or_default()
    }

    async fn report_held_up(&self, key: &Key, domain: &str) {
        let on = match domain {
            "" => "other objects' passes, which are not ending".to_owned(),
            domain => format!("other objects' passes on {domain}, which are not ending"),
        };
        let tell_reconciler = || async {
            if let Some(Ok(object)) = self.latest(key) {
                self.reconciler.held_up(&object, &on).await;
            }
        };
        self.workers.run(tell_reconciler).await;
        self.report(key, &Note::waiting(&on), None).await;
    }

    async fn reconcile(&self, key: &Key) -> Option<Ended> {
        let started = Instant::now();
        let pass = Pass::default();
        let result = match self.latest(key)? {
            Ok(object) => self.reconciler.reconcile(&object, &pass).await,
            Err(malformed) => Err(malformed),
        };
        tracing::debug!(took = ?started.elapsed(), "reconciled");
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.options.metrics {
            metrics.record_pass(&self.name, &result, started.elapsed());
            for warning in pass.warnings() {
                metrics.record_warning(&self.name, warning.reason);
            }
        }
        Some(Ended { result, pass })
    }

    /// Logs and publishes how the pass ended, and returns the delay until the next.
    async fn follow_up(&self, key: &Key, ended: Ended) -> Option<Duration> {
        let FollowUp { delay, notes } =
            lock(&self.tracker).history(key)?.record(&ended.result, ended.pass.warnings(), &self.options);
        for note in &notes {
            self.report(key, note, delay).await;
        }
        delay
    }

    /// Each failure is logged. Anything else is logged, and all is published, only if it is news.
    async fn report(&self, key: &Key, note: &Note, delay: Option<Duration>) {
        let is_news =
            lock(&self.tracker).history(key).is_some_and(|history| history.is_news(note, Instant::now()));
        match note {
            Note::Failure(text) | Note::Throttled(text) => {
                tracing::warn!(retry_in = ?delay.unwrap_or_default(), "{text}");
            }
            Note::Warning(warning) if is_news => tracing::warn!("{}", warning.message),
            Note::Waiting(text) if is_news => tracing::info!("{text}"),
            _ => {}
        }
        let Some(stored) = self.objects.get(&Stored::reference(key)).filter(|_| is_news) else { return };
        let regarding = ObjectReference {
            name: Some(stored.name_any()),
            namespace: stored.namespace(),
            uid: stored.uid(),
            ..self.kind.clone()
        };
        let is_quiet = matches!(note, Note::Waiting(_)) && !self.publishes_waits;
        if (is_quiet || self.events.publish(&regarding, note).await)
            && let Some(history) = lock(&self.tracker).history(key)
        {
            history.set_published(note, Instant::now());
        }
    }
}

// The providers outlive the controller, and hear of no deletion while another replica leads.
impl<R: Reconciler> Drop for Runner<R> {
    fn drop(&mut self) {
        for key in lock(&self.tracker).keys() {
            self.reconciler.forget(key.namespace(), key.name());
        }
    }
}

#[cfg(feature = "metrics")]
impl<R: Reconciler> crate::runtime::measured::Measured for Runner<R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn objects(&self) -> crate::runtime::measured::ObjectCounts {
        use super::follow_up::Standing;
        let tracker = lock(&self.tracker);
        let count = |standing| tracker.histories().filter(|history| history.standing == standing).count();
        crate::runtime::measured::ObjectCounts {
            known: tracker.histories().count(),
            queued: Arc::strong_count(&self.queue) - 1,
            waiting: count(Standing::Waiting),
            failing: count(Standing::Failing),
        }
    }

    fn watches(&self) -> &[Arc<WatchHealth>] {
        &self.watches
    }
}
