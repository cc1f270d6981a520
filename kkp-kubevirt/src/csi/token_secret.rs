//! A Secret that holds a service account's permanent token.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::ensure::Desired;
use kkp_core::{Error, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use crate::desired::build::object;
use crate::desired::objects::{ACCOUNT_NAME, TOKEN_TYPE};

pub(super) const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
/// Kubernetes puts this label on a listed token that has not been used for a year, and then refuses it.
pub(super) const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";

/// A Secret that Kubernetes fills with a token of the account.
pub(crate) fn desired(namespace: &str, account: &str, name: &str) -> Desired {
    let content = json!({"metadata": {"annotations": {ACCOUNT_NAME: account}}, "type": TOKEN_TYPE});
    object::<Secret>(Some(namespace), name, content).create_only()
}

/// The bytes as they are. An empty token is none.
pub(crate) fn token_in(secret: &DynamicObject) -> Option<SecretString> {
    let ByteString(bytes) = ByteString::deserialize(&secret.data["data"]["token"]).ok()?;
    str::from_utf8(&bytes).ok().filter(|token| !token.is_empty()).map(SecretString::from)
}

pub(super) fn is_token_of(account: &str, secret: &DynamicObject) -> bool {
    secret.data["type"] == TOKEN_TYPE
        && secret.annotations().get(ACCOUNT_NAME).is_some_and(|name| name == account)
}

pub(super) fn check_is_token_of(account: &str, secret: &DynamicObject) -> Result<()> {
    if is_token_of(account, secret) {
        return Ok(());
    }
    let namespace = secret.namespace().unwrap_or_default();
    let name = secret.name_any();
    Err(Error::invalid(format!(
        "Secret {namespace}/{name} is not a token Secret of the account {account}: delete or rename it"
    )))
}

pub(super) fn is_invalidated(secret: &DynamicObject) -> bool {
    secret.labels().contains_key(INVALID_SINCE)
}

/// Whether it was issued to an earlier account of the same name.
pub(super) fn is_orphan(account: &DynamicObject, secret: &DynamicObject) -> bool {
    secret
        .annotations()
        .get(ACCOUNT_UID)
        .is_some_and(|issued_to| Some(issued_to) != account.metadata.uid.as_ref())
}
