//! Reads the events that controllers have published.

use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;

use super::control_plane::ControlPlane;
use crate::error::{Context, Result};
use crate::wait::eventually;

impl ControlPlane {
    /// The events about objects of this name, each as `Type Reason: note`.
    pub async fn events(&self, object: &str) -> Result<Vec<String>> {
        let about = ListParams::default().fields(&format!("regarding.name={object}"));
        let events = Api::<Event>::all(self.client()?).list(&about).await.to("list events")?;
        let line = |event: Event| {
            let [kind, reason, note] = [event.type_, event.reason, event.note].map(Option::unwrap_or_default);
            format!("{kind} {reason}: {note}")
        };
        Ok(events.into_iter().map(line).collect())
    }

    /// Waits until one of the [`events`](Self::events) about an object has this text, and returns it.
    pub async fn event(&self, object: &str, text: &str) -> Result<String> {
        let find = async || self.events(object).await.ok()?.into_iter().find(|event| event.contains(text));
        eventually(&format!("an event about {object} with {text:?}"), find).await
    }
}
