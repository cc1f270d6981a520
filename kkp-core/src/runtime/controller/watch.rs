//! Watches that never end, and indexes that keep only what a controller needs of each object.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::skeleton::{Dependency, Signal};
use crate::{Error, ErrorKind, lock};

/// A list page that takes longer is given up.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watched for K {}

/// The watcher's events. Errors are logged without what the server quotes, and retried.
pub(super) fn events<K: Watched>(api: Api<K>, config: watcher::Config) -> BoxStream<'static, Event<K>> {
    let config = config.page_size(100);
    let watch = Watch {
        events: watcher(api.clone(), config.clone()).boxed(),
        api,
        config,
        is_listing: true,
        pause: None,
        failures: 0,
    };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) }).boxed()
}

struct Watch<K: Watched> {
    api: Api<K>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    is_listing: bool,
    pause: Option<Duration>,
    failures: u32,
}

impl<K: Watched> Watch<K> {
    async fn next(&mut self) -> Event<K> {
        loop {
            if let Some(pause) = self.pause.take() {
                tokio::time::sleep(pause).await;
            }
            let patience = if self.is_listing { LIST_TIMEOUT } else { Duration::MAX };
            let error = match tokio::time::timeout(patience, self.events.next()).await.ok().flatten() {
                Some(Ok(event)) => return self.accept(event),
                Some(Err(error)) => classify(error),
                None => {
                    self.events = watcher(self.api.clone(), self.config.clone()).boxed();
                    Error::new(ErrorKind::Unavailable, format!("no list within {LIST_TIMEOUT:?}"))
                }
            };
            self.pause = Some(LONGEST_PAUSE.min(Duration::from_millis(250 << self.failures.min(8))));
            self.failures = self.failures.saturating_add(1);
            match error.http_status() {
                // The version expired, and the watcher lists anew.
                Some(410) => {}
                // A kind that is not installed has no objects.
                Some(404) if self.is_listing => {
                    if self.failures % 100 == 1 {
                        tracing::warn!("cannot watch {} until their CRD is installed", K::plural(&()));
                    }
                    return Event::InitDone;
                }
                _ => tracing::warn!("cannot watch {}: {error:#}", K::plural(&())),
            }
        }
    }

    fn accept(&mut self, mut event: Event<K>) -> Event<K> {
        self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
        if !matches!(event, Event::Init) {
            self.failures = 0;
        }
        if let Event::Apply(object) | Event::InitApply(object) = &mut event {
            object.meta_mut().managed_fields = None;
        }
        event
    }
}

fn classify(error: watcher::Error) -> Error {
    use watcher::Error as Failure;
    match error {
        Failure::InitialListFailed(cause)
        | Failure::WatchStartFailed(cause)
        | Failure::WatchFailed(cause) => cause.into(),
        Failure::WatchError(status) => kube::Error::Api(status).into(),
        Failure::NoResourceVersion => Error::new(ErrorKind::Unavailable, "the reply has no resourceVersion"),
    }
}

type Key = (String, String);

/// A small summary of each watched object, by namespace and name.
#[derive(Clone, Debug)]
pub struct Index<V>(Arc<Mutex<HashMap<Key, V>>>);

impl<V> Default for Index<V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<V: Clone + PartialEq + Send + Sync + 'static> Index<V> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<V> {
        lock(&self.0).get(&(namespace.into(), name.into())).cloned()
    }

    /// Feeds the index with Secrets, and signals each one whose summary changes.
    pub fn watch_secrets<K: Watched>(
        &self,
        api: Api<K>,
        config: watcher::Config,
        summarize: fn(&K) -> V,
    ) -> BoxStream<'static, Signal> {
        self.watch(api, config, summarize, |(namespace, name), _, _| {
            vec![Dependency::Secret { namespace, name }]
        })
    }

    /// Several watches may feed one index, if no object is in two of them.
    pub(super) fn watch<K: Watched>(
        &self,
        api: Api<K>,
        config: watcher::Config,
        summarize: fn(&K) -> V,
        affected: fn(Key, Option<&V>, Option<&V>) -> Vec<Dependency>,
    ) -> BoxStream<'static, Signal> {
        let (index, mut own, mut unlisted, mut synced) =
            (self.clone(), HashSet::new(), HashSet::new(), false);
        let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
        let signals = events(api, config).flat_map(move |event| {
            let is_complete = matches!(event, Event::InitDone);
            let updates = match event {
                Event::Init => {
                    unlisted.clone_from(&own);
                    Vec::new()
                }
                Event::Apply(object) | Event::InitApply(object) => {
                    vec![(key(&object), Some(summarize(&object)))]
                }
                Event::Delete(object) => vec![(key(&object), None)],
                Event::InitDone => std::mem::take(&mut unlisted).into_iter().map(|key| (key, None)).collect(),
            };
            let mut signals = Vec::new();
            for (key, new) in updates {
                unlisted.remove(&key);
                let old = if let Some(new) = new.clone() {
                    own.insert(key.clone());
                    lock(&index.0).insert(key.clone(), new)
                } else {
                    own.remove(&key);
                    lock(&index.0).remove(&key)
                };
                if synced && old != new {
                    signals
                        .extend(affected(key, old.as_ref(), new.as_ref()).into_iter().map(Signal::Changed));
                }
            }
            if is_complete && !std::mem::replace(&mut synced, true) {
                signals.push(Signal::Synced);
            }
            stream::iter(signals)
        });
        signals.boxed()
    }
}
