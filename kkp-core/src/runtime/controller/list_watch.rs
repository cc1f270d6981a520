//! Lists a kind and then follows it, for ever, at a pace that a broken server can bear.
//!
//! kube's watcher reopens a watch that ends at once without a pause, waits minutes for a silent one, fails on
//! one malformed object, and does not tell when it last heard from the server.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ObjectList, Request};
use kube::runtime::watcher::Config;
use kube::{Api, Client, Resource};
use serde_json::Value;

use crate::api::request::{call, call_within};
use crate::backoff::Backoff;
use crate::deadline::within;
use crate::error::{Error, ErrorKind, Recovery, Result, found};
use crate::runtime::health::WatchHealth;

const PAGE_SIZE: u32 = 100;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The server is asked to end each watch after this many seconds, so one that goes on in silence is dead.
const WATCH_SECONDS: u32 = 60;
/// How long the server may take to begin a watch, and how much later than asked it may end one.
const WATCH_PATIENCE: Duration = Duration::from_secs(10);
const PAUSES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
/// A list costs the server far more than a watch does.
const PAUSES_BEFORE_RELIST: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));

/// What a watch tells, with each object reduced to a `T`.
pub(super) enum Seen<T> {
    /// All objects, in place of those known so far.
    All(Vec<T>),
    Applied(T),
    Deleted(T),
}

impl<A, B> Seen<(A, B)> {
    pub(super) fn unzip(self) -> (Seen<A>, Seen<B>) {
        match self {
            Self::All(pairs) => {
                let (left, right) = pairs.into_iter().unzip();
                (Seen::All(left), Seen::All(right))
            }
            Self::Applied((left, right)) => (Seen::Applied(left), Seen::Applied(right)),
            Self::Deleted((left, right)) => (Seen::Deleted(left), Seen::Deleted(right)),
        }
    }
}

/// What to watch.
pub(super) struct Source {
    client: Client,
    request: Request,
    is_metadata_only: bool,
    config: Config,
    pub(super) health: Arc<WatchHealth>,
}

impl Source {
    pub(super) fn new<K: Resource>(api: Api<K>, config: Config) -> Self {
        let request = Request::new(api.resource_url());
        let mut name = request.url_path.rsplit('/').next().unwrap_or_default().to_owned();
        if let Some(namespace) = api.namespace() {
            name = format!("{namespace}/{name}");
        }
        for selector in config.field_selector.iter().chain(&config.label_selector) {
            name = format!("{name} {selector}");
        }
        let health = Arc::new(WatchHealth::new(name));
        Self { client: api.into_client(), request, is_metadata_only: K::metadata_api(), config, health }
    }

    pub(super) fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    /// Objects are reduced as they arrive, so a list is never in memory whole.
    pub(super) fn follow<T: Send + 'static>(
        self,
        reduce: impl Fn(Value) -> T + Send + Sync + 'static,
    ) -> BoxStream<'static, Seen<T>> {
        let (sender, seen) = mpsc::channel(0);
        let follower = Follower {
            source: self,
            reduce: Box::new(reduce),
            sender,
            version: None,
            is_kind_missing: false,
            failures: 0,
        };
        let running = follower.run().into_stream().filter_map(|()| async { None });
        stream::select(seen, running).boxed()
    }

    /// Any gateway can answer 404, so it is believed only if the server's discovery agrees.
    async fn is_kind_missing(&self) -> Result<bool> {
        let ["", "apis", group, version, .., plural] =
            self.request.url_path.split('/').collect::<Vec<_>>()[..]
        else {
            return Ok(false);
        };
        let api_version = format!("{group}/{version}");
        let action = "discover the server's kinds";
        if let Some(served) = found(call(action, self.client.list_api_group_resources(&api_version)).await)? {
            return Ok(served.resources.iter().all(|resource| resource.name != plural));
        }
        let groups = call(action, self.client.list_api_groups()).await?.groups;
        Ok(groups.iter().flat_map(|group| &group.versions).all(|served| served.group_version != api_version))
    }
}

struct Follower<T> {
    source: Source,
    reduce: Box<dyn Fn(Value) -> T + Send + Sync>,
    sender: mpsc::Sender<Seen<T>>,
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
                Some(version) => self.watch(&version).await,
                None => self.list().await,
            };
            if let Err(error) = outcome {
                let pause = self.after_failure(&error).await;
                self.failures = self.failures.saturating_add(1);
                tokio::time::sleep(pause).await;
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let Source { client, request, is_metadata_only, config, health } = &self.source;
        let mut params = ListParams {
            label_selector: config.label_selector.clone(),
            field_selector: config.field_selector.clone(),
            ..ListParams::default().limit(PAGE_SIZE)
        };
        let mut all = Vec::new();
        loop {
            let page = if *is_metadata_only { request.list_metadata(&params) } else { request.list(&params) };
            let page = client.request::<ObjectList<Value>>(page.map_err(kube::Error::BuildRequest)?);
            let page = call_within(PAGE_TIMEOUT, "list", page).await?;
            health.heard();
            all.extend(page.items.into_iter().map(|object| (self.reduce)(without_managed_fields(object))));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                let no_version = || Error::new(ErrorKind::Unavailable, "the list has no resourceVersion");
                self.version = Some(page.metadata.resource_version.ok_or_else(no_version)?);
                self.is_kind_missing = false;
                self.tell(Seen::All(all)).await;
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
        let Source { client, request, is_metadata_only, config, health } = &self.source;
        let health = health.clone();
        let seconds = config.timeout.unwrap_or(WATCH_SECONDS).clamp(5, 290);
        let params = WatchParams {
            label_selector: config.label_selector.clone(),
            field_selector: config.field_selector.clone(),
            ..WatchParams::default().timeout(seconds)
        };
        let watch = if *is_metadata_only {
            request.watch_metadata(&params, version)
        } else {
            request.watch(&params, version)
        };
        let events = client.request_events::<Value>(watch.map_err(kube::Error::BuildRequest)?);
        let mut events = pin!(call_within(WATCH_PATIENCE, "begin", events).await?);
        health.opened();
        health.heard();
        let longest_silence = Duration::from_secs(seconds.into()) + WATCH_PATIENCE;
        while let Some(event) = within(longest_silence, events.next()).await?.transpose()? {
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
        self.tell(seen(reduced)).await;
    }

    async fn tell(&mut self, seen: Seen<T>) {
        if matches!(seen, Seen::All(_)) {
            self.source.health.listed();
        }
        // The receiver is dropped together with this future.
        let _ = self.sender.send(seen).await;
    }

    /// Logs the failure, and returns the pause before the next try.
    async fn after_failure(&mut self, error: &Error) -> Duration {
        let health = self.source.health.clone();
        if error.http_status() == Some(404) && self.notice_missing_kind().await {
            health.heard();
            health.found_no_kind();
            return PAUSES.delay(self.failures);
        }
        health.failed();
        // The version has expired or, after a restore of etcd, is one that the server has not reached.
        let needs_list = matches!(error.http_status(), Some(410))
            || error.to_string().contains("Too large resource version");
        if needs_list {
            self.version = None;
        }
        if !needs_list || self.failures > 0 {
            tracing::warn!("cannot watch {}: {error:#}", health.name);
        }
        let pause = if needs_list { PAUSES_BEFORE_RELIST } else { PAUSES }.delay(self.failures);
        match error.recovery() {
            Recovery::Retry { after: Some(asked) } => pause.max(asked),
            _ => pause,
        }
    }

    /// A kind that is not installed has no objects. Tells whether that is the case.
    async fn notice_missing_kind(&mut self) -> bool {
        if !self.is_kind_missing && self.source.is_kind_missing().await.unwrap_or(false) {
            tracing::warn!("cannot watch {} until their CRD is installed", self.source.health.name);
            self.is_kind_missing = true;
            self.version = None;
            self.tell(Seen::All(Vec::new())).await;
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
