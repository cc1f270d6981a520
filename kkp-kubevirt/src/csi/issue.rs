//! Gives an account a token under a name that was never used, and makes it the one to use.
//!
//! The name is recorded before the Secret is made, so a crash leaves no token that nobody knows of, and
//! racing callers agree on one.

use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::{ConflictRetries, retry_on_conflict};
use kkp_core::__private::syntax::digest::digest;
use kkp_core::{Error, Result, Warning};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::account::{Account, TokenStep};
use super::record::TokenRecord;
use super::token::TokenSecret;
use super::token_secret::{self, INVALID_SINCE, is_invalidated};
use super::trial::CsiServer;
use crate::desired::objects::CSI_NAME;
use crate::infra::client::InfraClient;

const RETRIES: ConflictRetries = ConflictRetries::at_most(5);

/// A token, and what is amiss with it.
pub(crate) struct Issued {
    pub(crate) token: TokenSecret,
    pub(crate) warning: Option<Warning>,
}

impl From<TokenSecret> for Issued {
    fn from(token: TokenSecret) -> Self {
        Self { token, warning: None }
    }
}

impl InfraClient {
    /// `was_deleted` tells that the Secret with the account's name is known to have existed.
    pub(crate) async fn take_token_step(
        &self,
        account: &str,
        step: TokenStep,
        was_deleted: bool,
    ) -> Result<Issued> {
        let change = step.change();
        match step {
            TokenStep::Keep(secret) => Ok(TokenSecret { change, secret }.into()),
            TokenStep::CreateNamed { desired, dead } => {
                Ok(self.create_token_secret(account, &desired, dead).await?.into())
            }
            TokenStep::Issue(account) => match self.issue(&account, None).await {
                Err(denial) if denial.http_status() == Some(403) => {
                    self.fall_back_on_own_name(&account, was_deleted, denial).await
                }
                outcome => outcome,
            },
        }
    }

    /// Replaces the account's current token, unless somebody else has just done so.
    ///
    /// A new token that does not sign in is not put to use, and the result has a warning.
    pub(crate) async fn rotate_token(&self, account: &Account, server: CsiServer<'_>) -> Result<Issued> {
        self.issue(account, Some(server)).await
    }

    async fn issue(&self, seen: &Account, trial: Option<CsiServer<'_>>) -> Result<Issued> {
        let replaced = seen.current().map(ResourceExt::name_any);
        retry_on_conflict!(RETRIES, async {
            let account = self.existing_account(&seen.namespace(), &seen.name()).await?;
            match account.current().filter(|current| Some(current.name_any()) != replaced) {
                Some(newer) => {
                    let change = TokenStep::Keep(newer.clone()).change();
                    Ok(TokenSecret { change, secret: newer.clone() }.into())
                }
                None => Box::pin(self.make_and_promote(account, trial)).await,
            }
        })
    }

    async fn make_and_promote(&self, mut account: Account, trial: Option<CsiServer<'_>>) -> Result<Issued> {
        let mut record = account.record();
        let name = record.next.get_or_insert_with(|| unused_name(&account.name())).clone();
        if record != account.record() {
            self.save_record(&mut account, &record, None).await?;
        }
        let desired = token_secret::desired(&account.namespace(), &account.name(), &name);
        let token = self.create_token_secret(&account.name(), &desired, None).await?;
        if let Some(server) = trial
            && let Some(warning) =
                server.try_token(&account.namespace(), &self.await_token(&token.secret).await?).await
        {
            return Ok(Issued { token, warning: Some(warning) });
        }
        let (record, listed) = promotion(&account, &name);
        self.save_record(&mut account, &record, listed).await?;
        Ok(token.into())
    }

    /// For rights that cover only the Secret with the account's name.
    async fn fall_back_on_own_name(
        &self,
        account: &Account,
        was_deleted: bool,
        denial: Error,
    ) -> Result<Issued> {
        let name = account.name();
        let desired = token_secret::desired(&account.namespace(), &name, &name);
        let obstacle = match account.secret(&name) {
            Some(secret) if is_invalidated(secret) => format!("{desired} has the label {INVALID_SINCE}"),
            _ if was_deleted || account.record().current.is_some() => {
                format!("the token of {desired} was revoked, and making that Secret again would revive it")
            }
            _ => {
                let message = format!(
                    "for lack of rights, {desired} is made under the account's name: if it has existed before, its \
                     old token is valid again. Delete the ServiceAccount to revoke that"
                );
                let token = self.create_token_secret(&name, &desired, None).await?;
                return Ok(Issued { token, warning: Some(Warning::new("TokenNameReused", message)) });
            }
        };
        Err(denial.with_context(format_args!(
            "{obstacle}. Delete the ServiceAccount, or allow patch on it and get and watch on all Secrets beside it"
        )))
    }
}

fn unused_name(account: &str) -> String {
    let stem = account[..account.len().min(200)].trim_end_matches(['.', '-']);
    format!("{stem}-token-{:012x}", digest(Timestamp::now()) >> 16)
}

/// The record that puts a token to use, and for the CSI account the list that makes KKP choose it too.
///
/// No other account lists it, since Kubernetes warns on each use of a listed token.
fn promotion(account: &Account, name: &str) -> (TokenRecord, Option<Vec<Value>>) {
    let mut old = account.record().old;
    let replaced = account.current().map(ResourceExt::name_any).filter(|replaced| !old.contains(replaced));
    old.extend(replaced);
    let mut listed = account.object.data["secrets"].as_array().cloned().unwrap_or_default();
    listed.retain(|entry| entry["name"] != name && !old.iter().any(|old| entry["name"] == *old));
    listed.insert(0, json!({"name": name}));
    let record = TokenRecord { current: Some(name.into()), next: None, old, unpublished_at: None };
    (record, (account.name() == CSI_NAME).then_some(listed))
}
