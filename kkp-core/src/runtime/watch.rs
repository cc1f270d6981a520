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
use crate::{Error, lock};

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
    let start = Arc::new(move || watcher(api.clone(), config.clone().page_size(100)).boxed());
    let next = move |(mut events, mut listing, start): (
        BoxStream<'static, _>,
        bool,
        Arc<dyn Fn() -> _ + Send + Sync>,
    )| async move {
        let mut pause = Duration::from_millis(250);
        loop {
            let item = if listing {
                tokio::time::timeout(LIST_TIMEOUT, events.next()).await.ok().flatten()
            } else {
                events.next().await
            };
            let cause = match item {
                Some(Ok(mut event)) => {
                    match &mut event {
                        Event::Apply(object) | Event::InitApply(object) => {
                            K::meta_mut(object).managed_fields = None;
                        }
                        Event::Init => listing = true,
                        Event::InitDone => listing = false,
                        Event::Delete(_) => {}
                    }
                    return Some((event, (events, listing, start)));
                }
                Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => continue,
                Some(Err(error)) => describe(error),
                None => {
                    events = start();
                    "the list did not arrive".into()
                }
            };
            tracing::warn!("cannot watch {}: {cause}", K::plural(&()));
            // A failed list starts over with an `Init` event, which resets the doubling.
            tokio::time::sleep(if listing { LONGEST_PAUSE / 2 } else { pause }).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    stream::unfold((start(), true, start as Arc<dyn Fn() -> _ + Send + Sync>), next).boxed()
}

fn describe(error: watcher::Error) -> String {
    use watcher::Error as Watch;
    match error {
        Watch::InitialListFailed(cause) | Watch::WatchStartFailed(cause) | Watch::WatchFailed(cause) => {
            format!("{:#}", Error::from(cause))
        }
        Watch::WatchError(status) => format!("{:#}", Error::from(kube::Error::Api(status))),
        Watch::NoResourceVersion => "the reply has no resourceVersion".into(),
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
