//! The loop that lists, watches and recovers.

use std::pin::pin;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt, future};
use kube::api::WatchEvent;
use serde_json::Value;

use super::health::SOUND_AFTER;
use super::source::Source;
use crate::backoff::Backoff;
use crate::deadline::within;
use crate::error::{Error, ErrorKind, Recovery, Result};

/// A list costs the server far more than a watch does.
const PAUSES_BEFORE_RELIST: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));

/// What a watch has seen, with each object reduced to a `T`.
#[derive(Debug)]
pub enum Seen<T> {
    /// All objects, in place of those known so far.
    All(Vec<T>),
    /// One that was made or changed.
    Applied(T),
    /// One that is gone.
    Deleted(T),
}

/// How far what a watch has seen can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It is up to date, or has failed for a few seconds at most.
    Working,
    /// The kind is not installed.
    KindMissing,
    /// The client lacks the right to list or to watch.
    Denied,
    /// It has never worked, or keeps failing.
    Broken,
}

/// What a watch tells.
#[derive(Debug)]
pub enum Told<T> {
    /// Objects.
    Seen(Seen<T>),
    /// Its standing, which may be the same as before.
    Standing(Standing),
}

impl Source {
    /// Objects are reduced as they arrive, so a list is never in memory whole.
    pub fn follow<T: Send + 'static>(
        self,
        reduce: impl Fn(Value) -> T + Send + Sync + 'static,
    ) -> BoxStream<'static, Seen<T>> {
        let only_objects = |told| match told {
            Told::Seen(seen) => future::ready(Some(seen)),
            Told::Standing(_) => future::ready(None),
        };
        self.follow_with_standing(reduce).filter_map(only_objects).boxed()
    }

    /// Like [`follow`](Self::follow), and also tells how the watch stands.
    pub fn follow_with_standing<T: Send + 'static>(
        self,
        reduce: impl Fn(Value) -> T + Send + Sync + 'static,
    ) -> BoxStream<'static, Told<T>> {
        let (sender, told) = mpsc::channel(0);
        let follower = Follower {
            source: self,
            reduce: Box::new(reduce),
            sender,
            version: None,
            is_kind_missing: false,
            failures: 0,
        };
        let running = follower.run().into_stream().filter_map(|()| async { None });
        stream::select(told, running).boxed()
    }
}

struct Follower<T> {
    source: Source,
    reduce: Box<dyn Fn(Value) -> T + Send + Sync>,
    sender: mpsc::Sender<Told<T>>,
    /// Where to watch from. Without one, it lists.
    version: Option<String>,
    is_kind_missing: bool,
    /// Since the last watch that worked. A list that works does not end a row of failures.
    failures: u32,
}

impl<T: Send> Follower<T> {
    async fn run(mut self) {
        loop {
            let outcome = match self.version.clone() {
                Some(version) => Box::pin(self.watch(&version)).await,
                None => Box::pin(self.list()).await,
            };
            if let Err(error) = outcome {
                let pause = Box::pin(self.after_failure(&error)).await;
                self.failures = self.failures.saturating_add(1);
                tokio::time::sleep(pause).await;
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let mut all = Vec::new();
        let mut continue_token = None;
        loop {
            let page = self.source.page(continue_token).await?;
            self.source.health.heard();
            all.extend(page.items.into_iter().map(|object| (self.reduce)(without_managed_fields(object))));
            continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if continue_token.is_none() {
                let no_version = || Error::new(ErrorKind::Unavailable, "the list has no resourceVersion");
                self.version = Some(page.metadata.resource_version.ok_or_else(no_version)?);
                self.is_kind_missing = false;
                self.tell_all(all).await;
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, version: &str) -> Result<()> {
        let ended = self.read_events(version).await;
        if self.source.health.closed() {
            self.failures = 0;
            return ended;
        }
        ended.and(Err(Error::new(ErrorKind::Unavailable, "the server ended the watch at once")))
    }

    async fn read_events(&mut self, version: &str) -> Result<()> {
        let health = self.source.health.clone();
        let mut events = pin!(self.source.events(version).await?.peekable());
        health.opened();
        health.heard();
        // After a failure, a watch has to last or to bring something before it is believed.
        let is_sound = self.failures == 0
            || match within(SOUND_AFTER, events.as_mut().peek()).await {
                Ok(first) => matches!(first, Some(Ok(event)) if !matches!(event, WatchEvent::Error(_))),
                Err(_) => true,
            };
        if is_sound {
            self.tell(Told::Standing(Standing::Working)).await;
        }
        while let Some(event) = within(self.source.longest_silence(), events.next()).await?.transpose()? {
            health.heard();
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.tell_of(object, Seen::Applied).await;
                }
                WatchEvent::Deleted(object) => self.tell_of(object, Seen::Deleted).await,
                WatchEvent::Bookmark(bookmark) => self.version = Some(bookmark.metadata.resource_version),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            }
        }
        Ok(())
    }

    async fn tell_of(&mut self, object: Value, seen: fn(T) -> Seen<T>) {
        self.version = object["metadata"]["resourceVersion"].as_str().map(String::from);
        let reduced = (self.reduce)(without_managed_fields(object));
        self.tell(Told::Seen(seen(reduced))).await;
    }

    async fn tell_all(&mut self, objects: Vec<T>) {
        self.source.health.listed();
        self.tell(Told::Seen(Seen::All(objects))).await;
    }

    async fn tell(&mut self, told: Told<T>) {
        // The receiver is dropped together with this future.
        let _ = self.sender.send(told).await;
    }

    /// Logs the failure, and returns the pause before the next try.
    async fn after_failure(&mut self, error: &Error) -> Duration {
        let health = self.source.health.clone();
        if error.http_status() == Some(404) && self.notice_missing_kind().await {
            health.heard();
            health.found_no_kind();
            self.tell(Told::Standing(Standing::KindMissing)).await;
            return self.source.pace.while_kind_is_missing.delay(self.failures);
        }
        health.failed();
        let is_denied = error.http_status() == Some(403);
        // The version has expired or, after a restore of etcd, is one that the server has not reached.
        let needs_list =
            error.http_status() == Some(410) || error.to_string().contains("Too large resource version");
        if needs_list {
            self.version = None;
        }
        if self.source.pace.logs_failures && (!needs_list || self.failures > 0) {
            tracing::warn!("cannot watch {}: {error:#}", health.name);
        }
        if is_denied {
            self.tell(Told::Standing(Standing::Denied)).await;
        } else if !health.is_alive() {
            self.tell(Told::Standing(Standing::Broken)).await;
        }
        let pauses = if is_denied {
            self.source.pace.while_denied
        } else if needs_list {
            PAUSES_BEFORE_RELIST
        } else {
            self.source.pace.after_failure
        };
        let pause = pauses.delay(self.failures);
        match error.recovery() {
            Recovery::Retry { after: Some(asked) } => pause.max(asked),
            _ => pause,
        }
    }

    /// A kind that is not installed has no objects. Tells whether that is the case.
    async fn notice_missing_kind(&mut self) -> bool {
        if !self.is_kind_missing && self.source.is_kind_missing().await.unwrap_or(false) {
            if self.source.pace.logs_failures {
                tracing::warn!("cannot watch {} until their CRD is installed", self.source.health.name);
            }
            self.is_kind_missing = true;
            self.version = None;
            self.tell_all(Vec::new()).await;
        }
        self.is_kind_missing
    }
}

/// They are often most of an object.
fn without_managed_fields(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}
