//! Events, written directly: kube's recorder would keep its first note and remember deleted objects.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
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
    pauses: Mutex<Pauses>,
}

struct Pauses {
    all_until: Instant,
    /// When a server throttles, many objects fail alike, and one event speaks for all.
    throttled_until: Instant,
}

impl Events {
    pub(super) fn new(client: Client, source: String) -> Self {
        let now = Instant::now();
        Self { client, source, pauses: Mutex::new(Pauses { all_until: now, throttled_until: now }) }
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
        let api = Api::namespaced(self.client.clone(), regarding.namespace.as_deref().unwrap_or("default"));
        let event = self.event(regarding, note);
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

    fn event(&self, regarding: &ObjectReference, note: &Note) -> Event {
        let now = Timestamp::now();
        let name = regarding.name.as_deref().unwrap_or_default();
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']).replace(':', "-");
        let (kind, reason, text) = match note {
            Note::Waiting(text) => ("Normal", "Waiting", text),
            Note::Failure(text) | Note::Throttled(text) => ("Warning", "ReconcilingError", text),
            Note::Warning(warning) => ("Warning", warning.reason, &warning.message),
        };
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{stem}.{:x}", now.as_nanosecond())),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(now)),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            action: Some("Reconciling".into()),
            note: Some(clipped_note(text).into()),
            regarding: Some(regarding.clone()),
            reporting_controller: Some(self.source.clone()),
            reporting_instance: Some(self.source.clone()),
            ..Event::default()
        }
    }
}
