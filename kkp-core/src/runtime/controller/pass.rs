//! Runs one pass over an object on a worker, and reports how it ended.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Client;
use kube::runtime::controller::Action;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::events;
use super::follow_up::{FollowUp, Note};
use super::options::ControllerOptions;
use super::reconciler::{Next, Reconciler};
use super::tracker::{Tracker, key_of};
use super::workers::Workers;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

/// A provider that asks for no delay must not make the controller spin.
const SHORTEST_DELAY: Duration = Duration::from_millis(50);
/// kube's scheduler cannot hold a delay of years.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 24 * 3600);

/// What a controller's passes share.
pub(super) struct Passes<R: Reconciler> {
    pub(super) reconciler: R,
    pub(super) client: Client,
    pub(super) options: ControllerOptions,
    pub(super) workers: Workers,
    pub(super) tracker: Mutex<Tracker<R::Object>>,
}

impl<R: Reconciler> Passes<R> {
    /// A pass has its own task, which is aborted if the controller is dropped.
    pub(super) async fn run(self: Arc<Self>, object: Arc<R::Object>) -> Action {
        let key = key_of(&*object);
        if !lock(&self.tracker).contains(&key) {
            return Action::await_change();
        }
        let mut task = JoinSet::new();
        task.spawn(self.clone().run_on_worker(object.clone()).in_current_span());
        let delay = match task.join_next().await {
            Some(Ok(delay)) => delay,
            _ => self.follow_up(&object, Err(Error::new(ErrorKind::Failed, "the pass panicked"))).await,
        };
        if !lock(&self.tracker).contains(&key) {
            // It went while the pass ran, which may have cached something anew.
            self.reconciler.forget(&key.name);
            return Action::await_change();
        }
        match delay {
            Some(delay) => Action::requeue(delay.clamp(SHORTEST_DELAY, LONGEST_DELAY)),
            None => Action::await_change(),
        }
    }

    async fn run_on_worker(self: Arc<Self>, object: Arc<R::Object>) -> Option<Duration> {
        let domain = self.reconciler.failure_domain(&object);
        // The pass takes its memory only once it has a worker.
        let pass = async { Box::pin(self.reconcile(&object)).await };
        self.workers.run(domain, pass).await.flatten()
    }

    async fn reconcile(&self, object: &R::Object) -> Option<Duration> {
        let started = Instant::now();
        let result = self.reconciler.reconcile(object).await;
        tracing::debug!(controller = R::NAME, took = ?started.elapsed(), "reconciled");
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.options.metrics {
            metrics.record(R::NAME, &result, started.elapsed());
        }
        self.follow_up(object, result).await
    }

    /// Logs and publishes how the pass ended, and returns the delay until the next.
    async fn follow_up(&self, object: &R::Object, result: Result<Next>) -> Option<Duration> {
        let FollowUp { delay, note, is_repeat } =
            lock(&self.tracker).history(&key_of(object))?.record(&result, &self.options, Instant::now());
        let Some(note) = note else { return delay };
        let is_published = match &note {
            Note::Failure(text) => {
                tracing::warn!(controller = R::NAME, retry_in = ?delay.unwrap_or_default(), "{text}");
                !is_repeat
            }
            Note::Waiting(_) if is_repeat => false,
            Note::Waiting(text) => {
                tracing::info!(controller = R::NAME, "{text}");
                R::REPORTS_WAITING
            }
        };
        if is_published {
            events::publish(&self.client, R::REPORTER, object, &note).await;
        }
        delay
    }
}

// The providers outlive the controller, and hear of no deletion while another replica leads.
impl<R: Reconciler> Drop for Passes<R> {
    fn drop(&mut self) {
        for key in lock(&self.tracker).keys() {
            self.reconciler.forget(&key.name);
        }
    }
}
