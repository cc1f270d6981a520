//! Remembers the objects that a controller takes, how their passes went, and what they depend on.

use std::collections::{HashMap, HashSet};

use super::dependency::{Dependency, Key, Wakeup};
use super::follow_up::History;

#[derive(Default)]
struct Tracked {
    dependencies: Vec<Dependency>,
    history: History,
}

#[derive(Default)]
pub(super) struct Tracker {
    objects: HashMap<Key, Tracked>,
    dependents: HashMap<Dependency, HashSet<Key>>,
}

impl Tracker {
    pub(super) fn keys(&self) -> Vec<Key> {
        self.objects.keys().cloned().collect()
    }

    pub(super) fn contains(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    pub(super) fn history(&mut self, key: &Key) -> Option<&mut History> {
        self.objects.get_mut(key).map(|tracked| &mut tracked.history)
    }

    #[cfg(feature = "metrics")]
    pub(super) fn histories(&self) -> impl Iterator<Item = &History> {
        self.objects.values().map(|tracked| &tracked.history)
    }

    pub(super) fn woken_by(&self, wakeup: &Wakeup) -> Vec<Key> {
        match wakeup {
            Wakeup::DependentsOf(dependency) => {
                self.dependents.get(dependency).into_iter().flatten().cloned().collect()
            }
            // An owner reference does not say whether the owner has a namespace.
            Wakeup::Object(key) => [key.clone(), Key::new(None, key.name())]
                .into_iter()
                .filter(|key| self.contains(key))
                .take(1)
                .collect(),
        }
    }

    /// Tracks the object with these dependencies, in place of any that it had.
    pub(super) fn track(&mut self, key: &Key, dependencies: Vec<Dependency>) -> &mut History {
        let history = self.untrack(key).unwrap_or_default();
        for dependency in &dependencies {
            self.dependents.entry(dependency.clone()).or_default().insert(key.clone());
        }
        &mut self.objects.entry(key.clone()).or_insert(Tracked { dependencies, history }).history
    }

    /// Returns its history, if it was tracked.
    pub(super) fn untrack(&mut self, key: &Key) -> Option<History> {
        let tracked = self.objects.remove(key)?;
        for dependency in &tracked.dependencies {
            let Some(dependents) = self.dependents.get_mut(dependency) else { continue };
            dependents.remove(key);
            if dependents.is_empty() {
                self.dependents.remove(dependency);
            }
        }
        Some(tracked.history)
    }
}
