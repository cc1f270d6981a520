//! What every controller shares: the cache, what wakes an object, back-off, events, metrics and drain.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::hash::{BuildHasher, Hash, RandomState};
use std::pin::pin;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{self, Either};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::{ObjectRef, store::Writer};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::watch::{self, Watched};
use super::workers::Workers;
use super::{ControllerOptions, events};
use crate::{Error, ErrorKind, Recovery, Result, lock};

/// An unchanged warning is published again after this long, since the server drops events in an hour.
const REPEAT_EVENT: Duration = Duration::from_secs(1800);
/// A provider that asks for no delay must not make the controller spin.
const SHORTEST_DELAY: Duration = Duration::from_millis(50);
/// kube's scheduler cannot hold a delay of years.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 24 * 3600);

/// Something besides the object itself whose change calls for a pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    Secret { namespace: String, name: String },
    Datacenter(String),
}

/// What a further watch tells the controller. Each sends `Synced` once.
#[derive(Debug)]
pub enum Signal {
    Changed(Dependency),
    Synced,
}

/// When an object needs its next pass, unless something changes first.
#[derive(Debug)]
pub enum Next {
    Idle,
    After(Duration),
    Waiting { on: String, check_after: Duration },
}

#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    type Object: Watched;
    /// The name in metrics and spans.
    const NAME: &'static str;
    /// The source of its events.
    const REPORTER: &'static str;
    /// Whether waiting is published as an event, as failing is.
    const REPORTS_WAITING: bool = false;

    fn takes(&self, object: &Self::Object) -> bool;

    /// A digest of the parts whose change calls for a pass. Leave out what the controller writes.
    fn fingerprint(&self, object: &Self::Object) -> u64;

    /// Whether the object has a mark of the controller's whose removal calls for a pass, as a finalizer's does.
    fn is_stamped(&self, _object: &Self::Object) -> bool {
        false
    }

    fn dependencies(&self, _object: &Self::Object) -> Vec<Dependency> {
        Vec::new()
    }

    async fn failure_domain(&self, _object: &Self::Object) -> String {
        String::new()
    }

    async fn reconcile(&self, object: &Self::Object) -> Result<Next>;

    fn forget(&self, _name: &str) {}
}

/// A keyed hash, comparable within this process only.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

#[derive(Default)]
struct Tracked {
    fingerprint: u64,
    dependencies: Vec<Dependency>,
    /// Digests of its finalizers and its stamp.
    marks: Vec<u64>,
    failures: u32,
    last_event: Option<(u64, Instant)>,
}

/// The objects that the controller takes, and who depends on what.
struct Ledger<K: Watched> {
    objects: HashMap<ObjectRef<K>, Tracked>,
    dependents: HashMap<Dependency, HashSet<ObjectRef<K>>>,
}

impl<K: Watched> Ledger<K> {
    fn remove(&mut self, key: &ObjectRef<K>) -> Option<Tracked> {
        let tracked = self.objects.remove(key)?;
        for dependency in &tracked.dependencies {
            if self.dependents.get_mut(dependency).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.dependents.remove(dependency);
            }
        }
        Some(tracked)
    }

    fn insert(&mut self, key: &ObjectRef<K>, fingerprint: u64, dependencies: Vec<Dependency>) {
        let earlier = self.remove(key).unwrap_or_default();
        for dependency in &dependencies {
            self.dependents.entry(dependency.clone()).or_default().insert(key.clone());
        }
        self.objects.insert(key.clone(), Tracked { fingerprint, dependencies, ..earlier });
    }
}

struct Controller<R: Reconciler> {
    reconciler: R,
    client: Client,
    options: ControllerOptions,
    workers: Workers,
    ledger: Mutex<Ledger<R::Object>>,
}

// The providers outlive the controller, and hear of no deletion while another replica leads.
impl<R: Reconciler> Drop for Controller<R> {
    fn drop(&mut self) {
        lock(&self.ledger).objects.keys().for_each(|key| self.reconciler.forget(&key.name));
    }
}

fn key_of<K: Watched>(object: &K) -> ObjectRef<K> {
    let mut key = ObjectRef::new(&object.name_any());
    key.namespace = object.namespace();
    key
}

/// Runs a controller over the objects of `api` until `shutdown`, then lets running passes finish.
pub async fn drive<R: Reconciler>(
    reconciler: R,
    (api, config): (Api<R::Object>, watcher::Config),
    watches: Vec<BoxStream<'static, Signal>>,
    options: &ControllerOptions,
    shutdown: impl Future<Output = ()> + Send,
) {
    let controller = Arc::new(Controller {
        reconciler,
        client: api.clone().into_client(),
        options: options.clone(),
        workers: Workers::new(options.workers),
        ledger: Mutex::new(Ledger { objects: HashMap::new(), dependents: HashMap::new() }),
    });
    let (mut writer, mut readiness) = (Writer::default(), options.readiness.part());
    let (store, mut unsynced, mut is_listed) = (writer.as_reader(), watches.len(), false);
    let inputs = stream::select(
        watch::events(api, config).map(Either::Left),
        stream::select_all(watches).map(Either::Right),
    );
    let (observer, cache, mut is_ready) = (controller.clone(), store.clone(), false);
    let requests = inputs.flat_map(move |input| {
        let mut due = match input {
            Either::Left(event) => {
                writer.apply_watcher_event(&event);
                is_listed |= matches!(event, Event::InitDone);
                observer.observe(event, &cache)
            }
            Either::Right(Signal::Changed(dependency)) => {
                lock(&observer.ledger).dependents.get(&dependency).into_iter().flatten().cloned().collect()
            }
            Either::Right(Signal::Synced) => {
                unsynced -= 1;
                Vec::new()
            }
        };
        if !is_ready {
            // No pass runs before every cache is filled; then each object gets one.
            is_ready = is_listed && unsynced == 0;
            due.clear();
            if is_ready {
                readiness.set_ready();
                tracing::info!(controller = R::NAME, "started");
                due.extend(lock(&observer.ledger).objects.keys().cloned());
            }
        }
        stream::iter(due).map(Ok::<_, Infallible>)
    });

    let (stop, stopped) = futures::channel::oneshot::channel::<()>();
    let start =
        |object, controller: Arc<Controller<R>>| controller.spawn(object).map(Ok::<_, Infallible>).boxed();
    let passes = applier(
        start,
        |_, never, _| match *never {},
        controller.clone(),
        store,
        requests.take_until(stopped),
        Config::default(),
    );
    let drain = async {
        shutdown.await;
        controller.workers.close();
        drop(stop);
        tokio::time::sleep(options.shutdown_grace).await;
    };
    future::select(pin!(passes.for_each(|_| future::ready(()))), pin!(drain)).await;
}

impl<R: Reconciler> Controller<R> {
    /// The objects that an event wakes. One that is gone is among them, to clear its timer.
    fn observe(
        &self,
        event: Event<R::Object>,
        cache: &kube::runtime::reflector::Store<R::Object>,
    ) -> Vec<ObjectRef<R::Object>> {
        let mut ledger = lock(&self.ledger);
        let objects = match event {
            Event::Init | Event::InitApply(_) => Vec::new(),
            Event::Apply(object) | Event::Delete(object) => vec![key_of(&object)],
            Event::InitDone => ledger
                .objects
                .keys()
                .cloned()
                .chain(cache.state().iter().map(|object| key_of(&**object)))
                .collect(),
        };
        let is_due = |key: &ObjectRef<R::Object>| {
            let Some(object) = cache.get(key).filter(|object| self.reconciler.takes(object)) else {
                return ledger.remove(key).inspect(|_| self.reconciler.forget(&key.name)).is_some();
            };
            let fingerprint = digest((object.uid(), self.reconciler.fingerprint(&object)));
            let is_changed = ledger.objects.get(key).is_none_or(|tracked| tracked.fingerprint != fingerprint);
            if is_changed {
                ledger.insert(key, fingerprint, self.reconciler.dependencies(&object));
            }
            // Adding a mark is usually our own write. A lost one may be ours to restore, or have been awaited.
            let stamp = self.reconciler.is_stamped(&object).then(|| digest(()));
            let marks: Vec<_> = object.finalizers().iter().map(digest).chain(stamp).collect();
            let earlier = ledger
                .objects
                .get_mut(key)
                .map(|tracked| std::mem::replace(&mut tracked.marks, marks.clone()));
            is_changed || earlier.into_iter().flatten().any(|mark| !marks.contains(&mark))
        };
        objects.into_iter().filter(is_due).collect()
    }

    /// A pass has its own task, which is aborted if the controller is dropped.
    async fn spawn(self: Arc<Self>, object: Arc<R::Object>) -> Action {
        let (key, mut task) = (key_of(&*object), JoinSet::new());
        if !lock(&self.ledger).objects.contains_key(&key) {
            return Action::await_change();
        }
        let (controller, subject) = (self.clone(), object.clone());
        let pass = async move {
            let domain = controller.reconciler.failure_domain(&subject);
            controller
                .workers
                .run(domain, async { Box::pin(controller.pass(&subject)).await })
                .await
                .flatten()
        };
        task.spawn(pass.in_current_span());
        let delay = match task.join_next().await {
            Some(Ok(delay)) => delay,
            _ => self.conclude(&object, Err(Error::new(ErrorKind::Failed, "the pass panicked"))).await,
        };
        if !lock(&self.ledger).objects.contains_key(&key) {
            // It went while the pass ran, which may have cached something anew.
            self.reconciler.forget(&key.name);
            return Action::await_change();
        }
        delay.map_or_else(Action::await_change, |delay| {
            Action::requeue(delay.clamp(SHORTEST_DELAY, LONGEST_DELAY))
        })
    }

    async fn pass(&self, object: &R::Object) -> Option<Duration> {
        let started = Instant::now();
        let result = self.reconciler.reconcile(object).await;
        tracing::debug!(controller = R::NAME, took = ?started.elapsed(), "reconciled");
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.options.metrics {
            metrics.record(R::NAME, &result, started.elapsed());
        }
        self.conclude(object, result).await
    }

    async fn conclude(&self, object: &R::Object, result: Result<Next>) -> Option<Duration> {
        let is_warning = result.is_err();
        let (delay, note) = {
            let mut ledger = lock(&self.ledger);
            let tracked = ledger.objects.get_mut(&key_of(object))?;
            let (delay, note) = match result {
                Ok(done @ (Next::Idle | Next::After(_))) => {
                    (tracked.failures, tracked.last_event) = (0, None);
                    return if let Next::After(delay) = done { Some(delay) } else { None };
                }
                // Waiting keeps the count, so that work which starts well and fails late backs off too.
                Ok(Next::Waiting { on, check_after }) => (check_after, format!("waiting for {on}")),
                Err(error) => {
                    let delay = self.options.retry_delay(&error, tracked.failures);
                    tracked.failures = tracked.failures.saturating_add(1);
                    if error.recovery() == Recovery::Reread && tracked.failures < 5 {
                        return Some(delay);
                    }
                    tracing::warn!(controller = R::NAME, retry_in = ?delay, "{error:#}");
                    (delay, format!("{error:#}"))
                }
            };
            if tracked
                .last_event
                .is_some_and(|(last, at)| last == digest(&note) && at.elapsed() < REPEAT_EVENT)
            {
                return Some(delay);
            }
            tracked.last_event = Some((digest(&note), Instant::now()));
            (delay, note)
        };
        if !is_warning {
            tracing::info!(controller = R::NAME, "{note}");
        }
        if is_warning || R::REPORTS_WAITING {
            events::publish(&self.client, R::REPORTER, object, is_warning, &note).await;
        }
        Some(delay)
    }
}
