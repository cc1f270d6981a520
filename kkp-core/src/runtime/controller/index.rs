//! Indexes that keep only what a controller needs of each watched object.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};

use super::reconciler::{Dependency, Signal, Watched};
use super::watch;
use crate::sync::lock;

/// A namespace and a name.
type Key = (String, String);
/// Given an object's old and new summary, names what has changed for its dependents.
type Affected<V> = fn(Key, Option<&V>, Option<&V>) -> Vec<Dependency>;

/// A small summary of each watched object, by namespace and name.
#[derive(Clone, Debug)]
pub struct Index<V>(Arc<Mutex<HashMap<Key, V>>>);

impl<V> Default for Index<V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<V: Clone + PartialEq + Send + Sync + 'static> Index<V> {
    /// The summary of an object, if it exists.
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
    pub(in crate::runtime) fn watch<K: Watched>(
        &self,
        api: Api<K>,
        config: watcher::Config,
        summarize: fn(&K) -> V,
        affected: Affected<V>,
    ) -> BoxStream<'static, Signal> {
        let mut feed = Feed {
            index: self.clone(),
            affected,
            own: HashSet::new(),
            unlisted: HashSet::new(),
            is_synced: false,
        };
        watch::events(api, config).flat_map(move |event| stream::iter(feed.apply(event, summarize))).boxed()
    }
}

/// One watch's share of an index.
struct Feed<V> {
    index: Index<V>,
    affected: Affected<V>,
    /// The objects that this watch put there.
    own: HashSet<Key>,
    /// During a list, those of them that have not come yet.
    unlisted: HashSet<Key>,
    is_synced: bool,
}

impl<V: Clone + PartialEq> Feed<V> {
    fn apply<K: Watched>(&mut self, event: Event<K>, summarize: fn(&K) -> V) -> Vec<Signal> {
        let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
        match event {
            Event::Init => {
                self.unlisted.clone_from(&self.own);
                Vec::new()
            }
            Event::Apply(object) | Event::InitApply(object) => {
                self.set(key(&object), Some(&summarize(&object)))
            }
            Event::Delete(object) => self.set(key(&object), None),
            Event::InitDone => {
                let mut signals = Vec::new();
                for gone in std::mem::take(&mut self.unlisted) {
                    signals.extend(self.set(gone, None));
                }
                if !self.is_synced {
                    self.is_synced = true;
                    signals.push(Signal::Synced);
                }
                signals
            }
        }
    }

    fn set(&mut self, key: Key, new: Option<&V>) -> Vec<Signal> {
        self.unlisted.remove(&key);
        let old = if let Some(new) = new {
            self.own.insert(key.clone());
            lock(&self.index.0).insert(key.clone(), new.clone())
        } else {
            self.own.remove(&key);
            lock(&self.index.0).remove(&key)
        };
        if !self.is_synced || old.as_ref() == new {
            return Vec::new();
        }
        (self.affected)(key, old.as_ref(), new).into_iter().map(Signal::Changed).collect()
    }
}
