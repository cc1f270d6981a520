//! The requests about accounts and their token Secrets: reading, making, and waiting for a token.

use std::pin::pin;

use futures::TryStreamExt;
use futures::future::{Either, select};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kkp_core::__private::api::within;
use kkp_core::__private::error::found;
use kkp_core::ensure::Desired;
use kkp_core::{Change, Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, WatchEvent, WatchParams};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::account::Account;
use super::record::{ANNOTATION, TokenRecord};
use super::token_secret::{self, check_is_token_of, token_in};
use crate::desired::build::object;
use crate::infra::client::InfraClient;

/// What was read of an account.
pub(crate) enum SeenAccount {
    Found(Box<Account>),
    Missing {
        /// The Secret with the account's name.
        named_secret: Option<Box<DynamicObject>>,
    },
}

/// A token Secret that exists, and may still be empty.
pub(crate) struct TokenSecret {
    pub(crate) change: Change,
    pub(crate) secret: DynamicObject,
}

impl InfraClient {
    pub(crate) async fn read_account(&self, namespace: &str, name: &str) -> Result<SeenAccount> {
        let ensurer = self.ensurer();
        let account = object::<ServiceAccount>(Some(namespace), name, json!({}));
        let named_secret = token_secret::desired(namespace, name, name);
        let (account, named_secret) = futures::join!(ensurer.read(&account), ensurer.read(&named_secret));
        let Some(object) = account? else {
            return Ok(SeenAccount::Missing { named_secret: named_secret?.map(Box::new) });
        };
        let mut account = Account { object, secrets: Vec::from_iter(named_secret?) };
        for candidate in account.candidates() {
            match ensurer.read(&token_secret::desired(namespace, name, &candidate)).await {
                // The rights may cover only the Secret with the account's name.
                Err(error) if error.http_status() == Some(403) => {}
                outcome => account.secrets.extend(outcome?),
            }
        }
        Ok(SeenAccount::Found(Box::new(account)))
    }

    pub(crate) async fn existing_account(&self, namespace: &str, name: &str) -> Result<Account> {
        match self.read_account(namespace, name).await? {
            SeenAccount::Found(account) => Ok(*account),
            SeenAccount::Missing { .. } => Err(Error::new(
                ErrorKind::NotFound,
                format!("ServiceAccount {namespace}/{name} does not exist"),
            )),
        }
    }

    /// Writes the record, and the list of Secrets if one is given, unless the account has changed since it was read.
    pub(super) async fn save_record(
        &self,
        account: &mut Account,
        record: &TokenRecord,
        listed: Option<Vec<Value>>,
    ) -> Result<()> {
        let annotations = json!({ANNOTATION: json!(record).to_string()});
        let mut patch = json!({"metadata": {"resourceVersion": account.object.resource_version(), "annotations": annotations}});
        if let Some(listed) = listed {
            patch["secrets"] = listed.into();
        }
        let name = account.name();
        let api = self.dynamic_api(&account.namespace(), &ApiResource::erase::<ServiceAccount>(&()));
        let action = format!("update ServiceAccount {}/{name}", account.namespace());
        account.object =
            self.call(action, api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        Ok(())
    }

    /// `dead` is deleted first.
    pub(crate) async fn create_token_secret(
        &self,
        account: &str,
        desired: &Desired,
        dead: Option<DynamicObject>,
    ) -> Result<TokenSecret> {
        if let Some(dead) = dead {
            found(self.ensurer().delete_stored(desired.resource(), &dead).await)?;
        }
        let ensured = self.ensurer().converge(desired, None).await?;
        let secret =
            ensured.object.ok_or_else(|| Error::new(ErrorKind::Conflict, format!("{desired} is gone")))?;
        // Somebody else may have made it first.
        check_is_token_of(account, &secret)?;
        Ok(TokenSecret { change: ensured.change, secret })
    }

    /// Creates the first token of an account that was just made, and returns it filled in.
    ///
    /// The watch starts from the account's version while the Secret is being created, which saves a round trip.
    pub(crate) async fn create_first_token(
        &self,
        account: &DynamicObject,
        desired: &Desired,
    ) -> Result<TokenSecret> {
        let name = account.name_any();
        let version = account.resource_version().unwrap_or_default();
        let creation = pin!(self.create_token_secret(&name, desired, None));
        let filling =
            pin!(self.await_filled(desired.namespace().unwrap_or_default(), desired.name(), &version));
        let (created, filled) = match select(creation, filling).await {
            Either::Left((created, filling)) => (created?, filling.await),
            Either::Right((filled, creation)) => (creation.await?, filled),
        };
        Ok(TokenSecret { secret: filled?, ..created })
    }

    pub(crate) async fn await_token(&self, secret: &DynamicObject) -> Result<SecretString> {
        if let Some(token) = token_in(secret) {
            return Ok(token);
        }
        let namespace = secret.namespace().unwrap_or_default();
        let version = secret.resource_version().unwrap_or_default();
        let filled = self.await_filled(&namespace, &secret.name_any(), &version).await?;
        token_in(&filled).ok_or_else(|| Error::new(ErrorKind::Unavailable, "the token is empty"))
    }

    /// Watches from a known version: servers on an old etcd refuse a watch that begins with the state.
    async fn await_filled(&self, namespace: &str, name: &str, version: &str) -> Result<DynamicObject> {
        let api = self.dynamic_api(namespace, &ApiResource::erase::<Secret>(&()));
        let params = WatchParams::default().fields(&format!("metadata.name={name}"));
        let filled = async {
            let mut events = pin!(api.watch(&params, version).await?);
            while let Some(event) = events.try_next().await? {
                match event {
                    WatchEvent::Added(secret) | WatchEvent::Modified(secret) => {
                        if token_in(&secret).is_some() {
                            return Ok(secret);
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
