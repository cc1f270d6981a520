//! Reads an account's token Secret, makes it, and waits for Kubernetes to fill it in.

use std::pin::pin;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kkp_core::__private::api::within;
use kkp_core::__private::error::found;
use kkp_core::{Change, Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, WatchEvent, WatchParams};
use secrecy::SecretString;
use serde_json::json;

use super::token_secret::{self, TokenStep, token_in};
use crate::desired::build::object;
use crate::infra::client::InfraClient;

/// A service account, and the Secrets that may hold its token.
#[derive(Default)]
pub(crate) struct SeenAccount {
    pub(crate) account: Option<DynamicObject>,
    /// The first that the account lists.
    pub(crate) listed_secret: Option<DynamicObject>,
    /// The one with the account's name.
    pub(crate) named_secret: Option<DynamicObject>,
}

/// A token Secret that exists, and may still be empty.
pub(crate) struct TokenSecret {
    pub(crate) change: Change,
    secret: DynamicObject,
}

impl InfraClient {
    pub(crate) async fn read_account(&self, namespace: &str, name: &str) -> Result<SeenAccount> {
        let ensurer = self.ensurer();
        let account = object::<ServiceAccount>(Some(namespace), name, json!({}));
        let named_secret = token_secret::desired(namespace, name);
        let (account, named_secret) = futures::join!(ensurer.read(&account), ensurer.read(&named_secret));
        let mut seen = SeenAccount { account: account?, listed_secret: None, named_secret: named_secret? };
        if let Some(listed) = seen.account.as_ref().and_then(token_secret::listed_name) {
            seen.listed_secret = match ensurer.read(&token_secret::desired(namespace, listed)).await {
                // The rights may cover only the Secret with the account's name.
                Err(error) if error.http_status() == Some(403) => None,
                outcome => outcome?,
            };
        }
        Ok(seen)
    }

    pub(crate) async fn take_token_step(&self, step: TokenStep) -> Result<TokenSecret> {
        let change = step.change();
        let (desired, dead) = match step {
            TokenStep::Keep(secret) => return Ok(TokenSecret { change, secret }),
            TokenStep::Create { desired, dead } => (desired, dead),
        };
        if let Some(dead) = dead {
            found(self.ensurer().delete_stored(desired.resource(), &dead).await)?;
        }
        let ensured = self.ensurer().converge(&desired, None).await?;
        let secret =
            ensured.object.ok_or_else(|| Error::new(ErrorKind::Conflict, format!("{desired} is gone")))?;
        // Somebody else may have made it first.
        token_secret::check_named(&secret)?;
        Ok(TokenSecret { change: ensured.change, secret })
    }

    /// Watches from the known version: servers on an old etcd refuse a watch that begins with the state.
    pub(crate) async fn await_token(&self, known: &TokenSecret) -> Result<SecretString> {
        if let Some(token) = token_in(&known.secret) {
            return Ok(token);
        }
        let namespace = known.secret.namespace().unwrap_or_default();
        let name = known.secret.name_any();
        let version = known.secret.resource_version().unwrap_or_default();
        let api = self.dynamic_api(&namespace, &ApiResource::erase::<Secret>(&()));
        let params = WatchParams::default().fields(&format!("metadata.name={name}"));
        let filled = async {
            let mut events = pin!(api.watch(&params, &version).await?);
            while let Some(event) = events.try_next().await? {
                match event {
                    WatchEvent::Added(secret) | WatchEvent::Modified(secret) => {
                        if let Some(token) = token_in(&secret) {
                            return Ok(token);
                        }
                    }
                    WatchEvent::Deleted(_) => {
                        return Err(Error::new(ErrorKind::Unavailable, "it was deleted"));
                    }
                    WatchEvent::Error(status) => {
                        return Err(Error::from(kube::Error::Api(status)).with_kind(ErrorKind::Unavailable));
                    }
                    WatchEvent::Bookmark(_) => {}
                }
            }
            Err(Error::new(ErrorKind::Unavailable, "the watch ended"))
        };
        within(self.timeout, filled).await.flatten().map_err(|error| {
            error.with_context(format_args!(
                "the cluster's token controller has not filled in Secret {namespace}/{name}"
            ))
        })
    }
}
