//! Remembers the objects that a controller takes, and decides which changes call for a pass.

use std::collections::{HashMap, HashSet};

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::follow_up::History;
use super::reconciler::{Dependency, Reconciler, Watched, digest};

pub(super) fn key_of<K: Watched>(object: &K) -> ObjectRef<K> {
    let mut key = ObjectRef::new(&object.name_any());
    key.namespace = object.namespace();
    key
}

#[derive(Default)]
struct Tracked {
    fingerprint: u64,
    dependencies: Vec<Dependency>,
    /// Digests of its finalizers and its stamp.
    marks: Vec<u64>,
    history: History,
}

pub(super) struct Tracker<K: Watched> {
    objects: HashMap<ObjectRef<K>, Tracked>,
    dependents: HashMap<Dependency, HashSet<ObjectRef<K>>>,
}

impl<K: Watched> Tracker<K> {
    pub(super) fn new() -> Self {
        Self { objects: HashMap::new(), dependents: HashMap::new() }
    }

    pub(super) fn keys(&self) -> Vec<ObjectRef<K>> {
        self.objects.keys().cloned().collect()
    }

    pub(super) fn contains(&self, key: &ObjectRef<K>) -> bool {
        self.objects.contains_key(key)
    }

    pub(super) fn dependents_of(&self, dependency: &Dependency) -> Vec<ObjectRef<K>> {
        self.dependents.get(dependency).into_iter().flatten().cloned().collect()
    }

    pub(super) fn history(&mut self, key: &ObjectRef<K>) -> Option<&mut History> {
        self.objects.get_mut(key).map(|tracked| &mut tracked.history)
    }

    /// Records an object's new state, and tells whether that calls for a pass.
    pub(super) fn update(&mut self, reconciler: &impl Reconciler<Object = K>, object: &K) -> bool {
        let key = key_of(object);
        let fingerprint = digest((object.uid(), reconciler.fingerprint(object)));
        let is_changed = self.objects.get(&key).is_none_or(|tracked| tracked.fingerprint != fingerprint);
        if is_changed {
            self.set_dependencies(&key, reconciler.dependencies(object));
        }
        let stamp = reconciler.is_stamped(object).then(|| digest(()));
        let marks: Vec<_> = object.finalizers().iter().map(digest).chain(stamp).collect();
        let tracked = self.objects.entry(key).or_default();
        // Adding a mark is usually our own write. A lost one may be ours to restore, or have been awaited.
        let has_lost_mark = tracked.marks.iter().any(|mark| !marks.contains(mark));
        tracked.fingerprint = fingerprint;
        tracked.marks = marks;
        is_changed || has_lost_mark
    }

    /// Tells whether the object was tracked.
    pub(super) fn remove(&mut self, key: &ObjectRef<K>) -> bool {
        let was_tracked = self.contains(key);
        self.set_dependencies(key, Vec::new());
        self.objects.remove(key);
        was_tracked
    }

    fn set_dependencies(&mut self, key: &ObjectRef<K>, dependencies: Vec<Dependency>) {
        let tracked = self.objects.entry(key.clone()).or_default();
        for old in &tracked.dependencies {
            let Some(dependents) = self.dependents.get_mut(old) else { continue };
            dependents.remove(key);
            if dependents.is_empty() {
                self.dependents.remove(old);
            }
        }
        for new in &dependencies {
            self.dependents.entry(new.clone()).or_default().insert(key.clone());
        }
        tracked.dependencies = dependencies;
    }
}
