//! What a service account remembers of its tokens, so that a rotation can be resumed at any step.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

/// The account's annotation.
pub(super) const ANNOTATION: &str = "kkp-sdk/tokens";

/// Each token is known by the name of its Secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TokenRecord {
    /// The one in use. Once there is one, the Secret with the account's name is never used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) current: Option<String>,
    /// The one that is being made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) next: Option<String>,
    /// Those that are still to be deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) old: Vec<String>,
    /// When no CSI Secret was first seen to hold an old one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unpublished_at: Option<Timestamp>,
}

impl TokenRecord {
    pub(super) fn of(account: &DynamicObject) -> Self {
        account
            .annotations()
            .get(ANNOTATION)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }
}
