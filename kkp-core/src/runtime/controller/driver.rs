//! Connects a controller's watches to its passes, from start-up to shutdown.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::channel::oneshot;
use futures::future::{self, Either};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use kube::Api;
use kube::runtime::controller::{Config, applier};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event};

use super::options::ControllerOptions;
use super::pass::Passes;
use super::reconciler::{Reconciler, Signal};
use super::tracker::{Tracker, key_of};
use super::watch;
use super::workers::Workers;
use crate::runtime::readiness;
use crate::sync::lock;

/// Runs a controller over the objects of `api` until `shutdown`, then lets running passes finish.
pub async fn drive<R: Reconciler>(
    reconciler: R,
    (api, config): (Api<R::Object>, watcher::Config),
    watches: Vec<BoxStream<'static, Signal>>,
    options: &ControllerOptions,
    shutdown: impl Future<Output = ()> + Send,
) {
    let passes = Arc::new(Passes {
        reconciler,
        client: api.clone().into_client(),
        options: options.clone(),
        workers: Workers::new(options.workers),
        tracker: Mutex::new(Tracker::new()),
    });
    let mut inbox = Inbox {
        passes: passes.clone(),
        cache: Writer::default(),
        is_listed: false,
        unsynced_watches: watches.len(),
        has_started: false,
        readiness: options.readiness.part(),
    };
    let cache = inbox.cache.as_reader();
    let own_events = watch::events(api, config).map(Either::Left);
    let signals = stream::select_all(watches).map(Either::Right);
    let due = stream::select(own_events, signals).flat_map(move |input| stream::iter(inbox.receive(input)));

    let (stop, stopped) = oneshot::channel::<()>();
    let running = applier(
        |object, passes: Arc<Passes<R>>| passes.run(object).map(Ok::<_, Infallible>).boxed(),
        |_, never, _| match *never {},
        passes.clone(),
        cache,
        due.map(Ok::<_, Infallible>).take_until(stopped),
        Config::default(),
    );
    let grace_period = async {
        shutdown.await;
        passes.workers.close();
        drop(stop);
        tokio::time::sleep(options.shutdown_grace).await;
    };
    future::select(pin!(running.for_each(|_| future::ready(()))), pin!(grace_period)).await;
}

/// Takes in what the watches say, and answers with the objects that are due for a pass.
struct Inbox<R: Reconciler> {
    passes: Arc<Passes<R>>,
    cache: Writer<R::Object>,
    is_listed: bool,
    unsynced_watches: usize,
    has_started: bool,
    readiness: readiness::Part,
}

impl<R: Reconciler> Inbox<R> {
    /// No pass runs before every cache is filled; then each object gets one.
    fn receive(&mut self, input: Either<Event<R::Object>, Signal>) -> Vec<ObjectRef<R::Object>> {
        let due = match input {
            Either::Left(event) => self.apply(&event),
            Either::Right(Signal::Changed(dependency)) => {
                lock(&self.passes.tracker).dependents_of(&dependency)
            }
            Either::Right(Signal::Synced) => {
                self.unsynced_watches -= 1;
                Vec::new()
            }
        };
        if self.has_started {
            return due;
        }
        if !self.is_listed || self.unsynced_watches > 0 {
            return Vec::new();
        }
        self.has_started = true;
        self.readiness.set_ready();
        tracing::info!(controller = R::NAME, "started");
        lock(&self.passes.tracker).keys()
    }

    /// The objects that an event wakes. One that is gone is among them, to clear its timer.
    fn apply(&mut self, event: &Event<R::Object>) -> Vec<ObjectRef<R::Object>> {
        self.cache.apply_watcher_event(event);
        let cache = self.cache.as_reader();
        let reconciler = &self.passes.reconciler;
        let mut tracker = lock(&self.passes.tracker);
        let mut concerned = Vec::new();
        match event {
            Event::Init | Event::InitApply(_) => {}
            Event::Apply(object) | Event::Delete(object) => concerned.push(key_of(object)),
            Event::InitDone => {
                self.is_listed = true;
                concerned.extend(tracker.keys());
                concerned.extend(cache.state().iter().map(|object| key_of(&**object)));
            }
        }
        let mut due = Vec::new();
        for key in concerned {
            if let Some(object) = cache.get(&key).filter(|object| reconciler.takes(object)) {
                if tracker.update(reconciler, &object) {
                    due.push(key);
                }
            } else if tracker.remove(&key) {
                reconciler.forget(&key.name);
                due.push(key);
            }
        }
        due
    }
}
