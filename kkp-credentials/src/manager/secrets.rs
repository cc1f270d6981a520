//! Writes the derived Secret and the mirror.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::api::call;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{Change, Outcome, Result};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use crate::source::data::SecretData;

pub(super) const PROJECT_LABEL: &str = "project-id";

/// Creates the Secret or replaces `existing`, unless that has the data and the project already.
///
/// A conflict is returned, not retried: the data must be worked out anew.
pub(super) async fn write_secret(
    client: &Client,
    at: &CredentialsReference,
    existing: Option<Secret>,
    data: &SecretData,
    project: Option<&str>,
) -> Result<Change> {
    let mut secret = existing.clone().unwrap_or_else(|| empty_secret(at));
    if let Some(project) = project {
        secret.labels_mut().insert(PROJECT_LABEL.into(), project.into());
    }
    if let Some(old) = &existing
        && old.labels() == secret.labels()
        && SecretData::from(old) == *data
    {
        return Ok(secret_change(at, Outcome::Unchanged));
    }
    secret.data = Some(data.clone().into_wire());
    let api = Api::namespaced(client.clone(), &at.namespace);
    let params = PostParams::default();
    let action = format!("write Secret {}/{}", at.namespace, at.name);
    if existing.is_some() {
        call(action, api.replace(&at.name, &params, &secret)).await?;
        Ok(secret_change(at, Outcome::Updated))
    } else {
        call(action, api.create(&params, &secret)).await?;
        Ok(secret_change(at, Outcome::Created))
    }
}

pub(super) fn empty_secret(at: &CredentialsReference) -> Secret {
    let metadata = ObjectMeta {
        name: Some(at.name.clone()),
        namespace: Some(at.namespace.clone()),
        ..ObjectMeta::default()
    };
    Secret { metadata, type_: Some("Opaque".into()), ..Secret::default() }
}

pub(super) fn secret_change(at: &CredentialsReference, outcome: Outcome) -> Change {
    Change::new("Secret", Some(&at.namespace), &at.name, outcome)
}
