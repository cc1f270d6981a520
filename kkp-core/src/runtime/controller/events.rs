//! Events, written directly: kube's recorder would keep its first note and remember deleted objects.

use std::time::Duration;

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource, ResourceExt};

use super::follow_up::Note;
use crate::api::request::call_within;

/// The API server refuses a longer note.
pub(in crate::runtime) fn clipped(note: &str) -> &str {
    &note[..note.floor_char_boundary(1024)]
}

/// A failure is only logged: an event is never worth failing a pass for.
pub(super) async fn publish(
    client: &Client,
    reporter: &str,
    object: &(impl Resource<DynamicType = ()> + Sync),
    note: &Note,
) {
    let now = Timestamp::now();
    let name = object.name_any();
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let (kind, reason, note) = match note {
        Note::Failure(text) => ("Warning", "ReconcilingError", text),
        Note::Waiting(text) => ("Normal", "Waiting", text),
    };
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{:x}", now.as_nanosecond())),
            ..ObjectMeta::default()
        },
        event_time: Some(MicroTime(now)),
        type_: Some(kind.into()),
        reason: Some(reason.into()),
        action: Some("Reconciling".into()),
        note: Some(clipped(note).into()),
        regarding: Some(object.object_ref(&())),
        reporting_controller: Some(reporter.into()),
        reporting_instance: Some(reporter.into()),
        ..Event::default()
    };
    let api = Api::namespaced(client.clone(), object.meta().namespace.as_deref().unwrap_or("default"));
    if let Err(error) =
        call_within(Duration::from_secs(5), "publish an event", api.create(&PostParams::default(), &event))
            .await
    {
        tracing::warn!("{error:#}");
    }
}
