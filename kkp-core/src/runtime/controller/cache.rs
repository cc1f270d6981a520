//! Summaries of watched objects, and the wake-ups that their changes cause.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::dependency::{Dependency, Key, Wakeup};
use super::stored::malformed;
use crate::api::watch::Seen;
use crate::sync::lock;

type WakeRule<V> = Arc<dyn Fn(Dependency, Option<&V>, Option<&V>) -> Vec<Dependency> + Send + Sync>;

/// What a [`Reconciler`](crate::runtime::Reconciler) needs to know of other objects, kept up to date by its
/// [`Controller`](crate::runtime::Controller::caches). Clones share their content.
///
/// It holds a summary `V` of each object, such as a digest or a few fields. When one changes, the objects that
/// [depend](crate::runtime::Reconciler::dependencies) on that object get a pass. It is empty while no controller feeds it.
pub struct Cache<V> {
    /// One map for each watch that feeds it.
    feeds: Arc<Mutex<BTreeMap<usize, HashMap<Key, V>>>>,
    wake_rule: WakeRule<V>,
}

impl<V> Cache<V> {
    /// An empty cache.
    pub fn new() -> Self {
        Self { feeds: Arc::default(), wake_rule: Arc::new(|object, _, _| vec![object]) }
    }

    /// Sets whose dependents a change wakes. `rule` is given the object, and its old and new summary.
    #[must_use]
    pub fn with_wake_rule(
        mut self,
        rule: impl Fn(Dependency, Option<&V>, Option<&V>) -> Vec<Dependency> + Send + Sync + 'static,
    ) -> Self {
        self.wake_rule = Arc::new(rule);
        self
    }

    /// The summary of an object, if it exists.
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<V>
    where
        V: Clone,
    {
        let key = Key::new(namespace, name);
        lock(&self.feeds).values().find_map(|feed| feed.get(&key)).cloned()
    }

    /// The first result of `look`, which is given the namespace, the name and the summary of each object.
    pub fn find_map<T>(&self, mut look: impl FnMut(Option<&str>, &str, &V) -> Option<T>) -> Option<T> {
        lock(&self.feeds)
            .values()
            .flatten()
            .find_map(|(key, summary)| look(key.namespace(), key.name(), summary))
    }

    /// The summaries that `is_wanted` accepts.
    pub fn filter(&self, mut is_wanted: impl FnMut(&V) -> bool) -> Vec<V>
    where
        V: Clone,
    {
        lock(&self.feeds)
            .values()
            .flat_map(HashMap::values)
            .filter(|summary| is_wanted(summary))
            .cloned()
            .collect()
    }

    pub(super) fn feed(&self) -> Feed<V> {
        let mut feeds = lock(&self.feeds);
        let number = feeds.last_key_value().map_or(0, |(last, _)| last + 1);
        feeds.insert(number, HashMap::new());
        Feed { cache: self.clone(), number }
    }

    pub(super) fn wakeups(&self, kind: Cow<'static, str>, change: Changed<V>) -> Vec<Wakeup> {
        let object = Dependency { kind, key: change.key };
        (self.wake_rule)(object, change.old.as_ref(), change.new.as_ref())
            .into_iter()
            .map(Wakeup::DependentsOf)
            .collect()
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self { feeds: self.feeds.clone(), wake_rule: self.wake_rule.clone() }
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects: usize = lock(&self.feeds).values().map(HashMap::len).sum();
        f.debug_struct("Cache").field("objects", &objects).finish_non_exhaustive()
    }
}

/// An object's key and its summary. A malformed object has none.
pub(super) type Summarized<V> = (Key, Option<V>);

pub(super) fn summarized<K: DeserializeOwned, V>(
    object: Value,
    summarize: impl Fn(&K) -> V,
) -> Summarized<V> {
    let metadata = &object["metadata"];
    let key = Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default());
    let decoded = serde_json::from_value(object)
        .inspect_err(|cause| tracing::warn!("{key} is passed over: {}", malformed(cause)));
    (key, decoded.ok().map(|object| summarize(&object)))
}

pub(super) struct Changed<V> {
    pub(super) key: Key,
    pub(super) old: Option<V>,
    pub(super) new: Option<V>,
}

/// One watch's share of a cache, which goes with it.
pub(super) struct Feed<V> {
    cache: Cache<V>,
    number: usize,
}

impl<V: Clone + PartialEq> Feed<V> {
    /// A new list takes the place of the old in one step.
    pub(super) fn apply(&self, seen: Seen<Summarized<V>>) -> Vec<Changed<V>> {
        let mut feeds = lock(&self.cache.feeds);
        let known = feeds.entry(self.number).or_default();
        let mut changes = Vec::new();
        match seen {
            Seen::Applied((key, Some(new))) => {
                let old = known.insert(key.clone(), new.clone());
                changes.push(Changed { key, old, new: Some(new) });
            }
            Seen::Applied((key, None)) | Seen::Deleted((key, _)) => {
                changes.push(Changed { old: known.remove(&key), key, new: None });
            }
            Seen::All(listed) => {
                let mut earlier = std::mem::take(known);
                for (key, new) in listed {
                    known.extend(new.clone().map(|new| (key.clone(), new)));
                    changes.push(Changed { old: earlier.remove(&key), key, new });
                }
                changes.extend(earlier.into_iter().map(|(key, old)| Changed {
                    key,
                    old: Some(old),
                    new: None,
                }));
            }
        }
        changes.retain(|change| change.old != change.new);
        changes
    }
}

impl<V> Drop for Feed<V> {
    fn drop(&mut self) {
        lock(&self.cache.feeds).remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_differences_are_changes_and_a_list_shows_what_has_gone() {
        let cache = Cache::new();
        let feed = cache.feed();
        let entry = |name, summary| (Key::new(None, name), summary);
        for (seen, expected) in [
            (
                Seen::All(vec![entry("a", Some(1)), entry("b", Some(1))]),
                &["a None Some(1)", "b None Some(1)"][..],
            ),
            (Seen::Applied(entry("a", Some(1))), &[]),
            (Seen::Applied(entry("a", Some(2))), &["a Some(1) Some(2)"]),
            (Seen::All(vec![entry("a", Some(2)), entry("malformed", None)]), &["b Some(1) None"]),
            (Seen::Deleted(entry("a", Some(2))), &["a Some(2) None"]),
        ] {
            let changes = feed
                .apply(seen)
                .into_iter()
                .map(|Changed { key, old, new }| format!("{key} {old:?} {new:?}"));
            assert_eq!(changes.collect::<Vec<_>>(), expected);
        }
        feed.apply(Seen::Applied(entry("a", Some(3))));
        assert_eq!(cache.get(None, "a"), Some(3));
        drop(feed);
        assert_eq!(cache.get(None, "a"), None);
    }
}
