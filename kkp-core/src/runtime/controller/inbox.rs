//! Takes in what a controller's watches say, and answers with the objects that are due for a pass.

use std::collections::HashSet;
use std::sync::Arc;

use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};

use super::dependency::{Key, Wakeup};
use super::reconciler::Reconciler;
use super::runner::Runner;
use super::stored::Stored;
use crate::api::watch::Seen;
use crate::runtime::readiness;
use crate::sync::lock;

#[expect(clippy::large_enum_variant, reason = "an input is taken in at once, and never stored")]
pub(super) enum Input {
    Own(Seen<Stored>),
    Wake(Vec<Wakeup>),
    /// One of the caches that passes read has got its first list.
    CacheFilled,
}

pub(super) struct Inbox<R: Reconciler> {
    runner: Arc<Runner<R>>,
    writer: Writer<Stored>,
    readiness: Arc<readiness::Part>,
    is_listed: bool,
    unfilled_caches: usize,
    has_started: bool,
}

impl<R: Reconciler> Inbox<R> {
    pub(super) fn new(runner: Arc<Runner<R>>, mut writer: Writer<Stored>, caches: usize) -> Self {
        // kube's scheduler waits for this. The inbox itself holds passes back until all is listed.
        writer.apply_watcher_event(&Event::InitDone);
        let readiness = runner.options.readiness.part(runner.watches.clone());
        Self { runner, writer, readiness, is_listed: false, unfilled_caches: caches, has_started: false }
    }

    /// No pass runs before every cache is filled; then each object gets one.
    pub(super) fn receive(&mut self, input: Input) -> Vec<Key> {
        let due = match input {
            Input::Own(Seen::All(objects)) => self.replace_all(objects),
            Input::Own(Seen::Applied(object)) => Vec::from_iter(self.apply(object)),
            Input::Own(Seen::Deleted(object)) => Vec::from_iter(self.delete(object)),
            Input::Wake(wakeups) => {
                let tracker = lock(&self.runner.tracker);
                wakeups.iter().flat_map(|wakeup| tracker.woken_by(wakeup)).collect()
            }
            Input::CacheFilled => {
                self.unfilled_caches -= 1;
                Vec::new()
            }
        };
        if self.has_started {
            return due;
        }
        if !self.is_listed || self.unfilled_caches > 0 {
            return Vec::new();
        }
        self.has_started = true;
        self.readiness.set_started();
        tracing::info!(controller = self.runner.name, "started");
        lock(&self.runner.tracker).keys()
    }

    fn replace_all(&mut self, objects: Vec<Stored>) -> Vec<Key> {
        self.is_listed = true;
        let listed: HashSet<_> = objects.iter().map(Stored::key).collect();
        let mut due = Vec::new();
        for gone in self.runner.objects.state_filter(|known| !listed.contains(&known.key())) {
            due.extend(self.delete(Stored::clone(&gone)));
        }
        for object in objects {
            due.extend(self.apply(object));
        }
        due
    }

    /// One that is gone is due too, which clears its timer.
    fn delete(&mut self, object: Stored) -> Option<Key> {
        let key = object.key();
        self.writer.apply_watcher_event(&Event::Delete(object));
        self.drop_object(key)
    }

    fn drop_object(&self, key: Key) -> Option<Key> {
        lock(&self.runner.tracker).untrack(&key)?;
        self.runner.reconciler.forget(key.namespace(), key.name());
        Some(key)
    }

    fn apply(&mut self, object: Stored) -> Option<Key> {
        let key = object.key();
        let mut old = self.runner.objects.get(&Stored::reference(&key));
        if old.as_ref().is_some_and(|old| old.is_same_version(&object)) {
            return None;
        }
        let _span = self.runner.span_of(&key).entered();
        // A namesake inherits nothing.
        if old.take_if(|old| old.uid() != object.uid()).is_some() {
            self.drop_object(key.clone());
        }
        let new = object.decode::<R::Object>().ok();
        self.writer.apply_watcher_event(&Event::Apply(object));

        let reconciler = &self.runner.reconciler;
        let Some(new) = new else {
            // Its pass reports that it is malformed.
            lock(&self.runner.tracker).track(&key, Vec::new());
            return Some(key);
        };
        if !reconciler.takes(&new) {
            return self.drop_object(key);
        }
        let was_tracked = lock(&self.runner.tracker).contains(&key);
        let old = old.filter(|_| was_tracked).and_then(|old| old.decode::<R::Object>().ok());
        if let Some(old) = old
            && !reconciler.needs_pass(&old, &new)
        {
            return has_lost_finalizer(&old, &new).then_some(key);
        }
        let dependencies = reconciler.dependencies(&new);
        lock(&self.runner.tracker).track(&key, dependencies).end_backoff();
        Some(key)
    }
}

/// Adding one is usually the controller's own write. A lost one may be its to restore, or have been awaited.
fn has_lost_finalizer<K: Resource>(old: &K, new: &K) -> bool {
    old.finalizers().iter().any(|finalizer| !new.finalizers().contains(finalizer))
}
