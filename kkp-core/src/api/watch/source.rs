//! What to watch, at what pace, and the requests for it.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ObjectList, Request};
use kube::{Api, Client, Resource};
use serde_json::Value;

use super::health::WatchHealth;
use crate::api::request::{call, call_within};
use crate::backoff::Backoff;
use crate::error::{Result, found};

const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the server may take to begin a watch, and how much later than asked it may end one.
const WATCH_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Pace {
    page_size: u32,
    /// The server is asked to end each watch after this long, so one that goes on in silence is dead.
    watch_seconds: u32,
    pub(super) after_failure: Backoff,
    pub(super) while_kind_is_missing: Backoff,
    pub(super) while_denied: Backoff,
    pub(super) logs_failures: bool,
}

/// For the few watches without which a controller cannot work.
const ESSENTIAL: Pace = Pace {
    page_size: 100,
    watch_seconds: 60,
    after_failure: Backoff::new(FIRST_PAUSE, Duration::from_secs(5)),
    while_kind_is_missing: Backoff::new(FIRST_PAUSE, Duration::from_secs(5)),
    while_denied: Backoff::new(FIRST_PAUSE, Duration::from_secs(5)),
    logs_failures: true,
};

/// For watches that come in thousands, over the SDK's own connections, and that their user can do without.
const OPTIONAL: Pace = Pace {
    page_size: 500,
    watch_seconds: 290,
    after_failure: Backoff::new(FIRST_PAUSE, Duration::from_secs(15)),
    while_kind_is_missing: Backoff::new(Duration::from_secs(2), Duration::from_secs(60)),
    while_denied: Backoff::new(Duration::from_secs(300), Duration::from_secs(300)),
    logs_failures: false,
};

/// What to watch.
pub struct Source {
    client: Client,
    request: Request,
    is_metadata_only: bool,
    labels: Option<String>,
    fields: Option<String>,
    pub(super) pace: Pace,
    pub(crate) health: Arc<WatchHealth>,
}

impl Source {
    /// The objects of `api` that a label selector and a field selector match.
    pub fn new<K: Resource>(api: Api<K>, labels: Option<String>, fields: Option<String>) -> Self {
        let request = Request::new(api.resource_url());
        let mut name = request.url_path.rsplit('/').next().unwrap_or_default().to_owned();
        if let Some(namespace) = api.namespace() {
            name = format!("{namespace}/{name}");
        }
        for selector in fields.iter().chain(&labels) {
            name = format!("{name} {selector}");
        }
        Self {
            client: api.into_client(),
            request,
            is_metadata_only: K::metadata_api(),
            labels,
            fields,
            pace: ESSENTIAL,
            health: Arc::new(WatchHealth::new(name)),
        }
    }

    /// Asks seldom while it cannot watch, and leaves it to its user to say so.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { pace: OPTIONAL, ..self }
    }

    /// Fetches only the objects' metadata.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    /// Sets how long each watch lasts.
    #[must_use]
    pub fn renewed_after(mut self, seconds: u32) -> Self {
        self.pace.watch_seconds = seconds.clamp(5, 290);
        self
    }

    pub(super) fn longest_silence(&self) -> Duration {
        Duration::from_secs(self.pace.watch_seconds.into()) + WATCH_PATIENCE
    }

    pub(super) async fn page(&self, continue_token: Option<String>) -> Result<ObjectList<Value>> {
        let params = ListParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            continue_token,
            ..ListParams::default().limit(self.pace.page_size)
        };
        let request = if self.is_metadata_only {
            self.request.list_metadata(&params)
        } else {
            self.request.list(&params)
        };
        call_within(PAGE_TIMEOUT, "list", self.client.request(request.map_err(kube::Error::BuildRequest)?))
            .await
    }

    pub(super) async fn events(
        &self,
        version: &str,
    ) -> Result<impl Stream<Item = kube::Result<WatchEvent<Value>>> + use<>> {
        let params = WatchParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            ..WatchParams::default().timeout(self.pace.watch_seconds)
        };
        let request = if self.is_metadata_only {
            self.request.watch_metadata(&params, version)
        } else {
            self.request.watch(&params, version)
        };
        let events = self.client.request_events::<Value>(request.map_err(kube::Error::BuildRequest)?);
        call_within(WATCH_PATIENCE, "begin", events).await
    }

    /// Any gateway can answer 404, so it is believed only if the server's discovery agrees.
    pub(super) async fn is_kind_missing(&self) -> Result<bool> {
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

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Source({})", self.health.name)
    }
}
