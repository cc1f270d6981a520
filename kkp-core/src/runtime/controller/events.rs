//! Events, written directly: kube's recorder would keep its first note and remember deleted objects.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event as CoreEvent, ObjectReference};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::follow_up::Note;
use crate::api::request::call_within;
use crate::error::Recovery;
use crate::syntax::size::clipped_note;

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server that has shown itself overloaded is spared.
const PAUSE: Duration = Duration::from_secs(30);

/// Sends one event at a time, so that an overloaded server sees no burst of them.
pub(super) struct Events {
    client: Client,
    source: String,
    is_core: bool,
    pauses: Mutex<Pauses>,
}

struct Pauses {
    all_until: Instant,
    /// When a server throttles, many objects fail alike, and one event speaks for all.
    throttled_until: Instant,
}

impl Events {
    pub(super) fn new(client: Client, source: String, is_core: bool) -> Self {
        let now = Instant::now();
        Self { client, source, is_core, pauses: Mutex::new(Pauses { all_until: now, throttled_until: now }) }
    }

    /// Tells whether the note is dealt with; if not, a later pass may try again. A failure is only logged:
    /// an event is never worth failing a pass for.
    pub(super) async fn publish(&self, regarding: &ObjectReference, note: &Note) -> bool {
        let mut pauses = self.pauses.lock().await;
        let now = Instant::now();
        if now < pauses.all_until {
            return false;
        }
        if matches!(note, Note::Throttled(_)) {
            if now < pauses.throttled_until {
                return false;
            }
            pauses.throttled_until = now + PAUSE;
        }
        let (resource, event) = self.event(regarding, note);
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let api = Api::namespaced_with(self.client.clone(), namespace, &resource);
        let Err(error) =
            call_within(TIMEOUT, "publish an event", api.create(&PostParams::default(), &event)).await
        else {
            return true;
        };
        tracing::warn!("{error:#}");
        let Recovery::Retry { after } = error.recovery() else { return true };
        // A namespace that is terminating refuses so, which says nothing of the server's load.
        if error.http_status() == Some(403) {
            return true;
        }
        pauses.all_until = Instant::now() + PAUSE.max(after.unwrap_or_default());
        false
    }

    fn event(&self, regarding: &ObjectReference, note: &Note) -> (ApiResource, DynamicObject) {
        let now = Timestamp::now();
        let name = regarding.name.as_deref().unwrap_or_default();
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']).replace(':', "-");
        let (kind, reason, text) = match note {
            Note::Waiting(text) => ("Normal", "Waiting", text),
            Note::Failure(text) | Note::Throttled(text) => ("Warning", "ReconcilingError", text),
            Note::Warning(warning) => ("Warning", warning.reason, &warning.message),
        };
        let (resource, mut content) = if self.is_core {
            let content = json!({
                "involvedObject": regarding,
                "message": clipped_note(text),
                "source": {"component": self.source},
                "firstTimestamp": Time(now),
                "lastTimestamp": Time(now),
                "count": 1,
            });
            (ApiResource::erase::<CoreEvent>(&()), content)
        } else {
            let content = json!({
                "regarding": regarding,
                "note": clipped_note(text),
                "eventTime": MicroTime(now),
                "action": "Reconciling",
                "reportingController": self.source,
                "reportingInstance": self.source,
            });
            (ApiResource::erase::<Event>(&()), content)
        };
        content["type"] = kind.into();
        content["reason"] = reason.into();
        let event = DynamicObject::new(&format!("{stem}.{:x}", now.as_nanosecond()), &resource).data(content);
        (resource, event)
    }
}
