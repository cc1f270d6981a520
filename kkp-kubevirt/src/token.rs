//! Service-account tokens, and kubeconfigs that hold them.

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kkp_core::__private::api::within;
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::ensure::Desired;
use kkp_core::{Change, Error, ErrorKind, Outcome, Result};
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams, WatchEvent, WatchParams};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::InfraClient;
use crate::layout::object;

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// How long a token is good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenLifetime {
    /// Until its Secret or account is deleted. If the account lists no token Secret, as is usual since
    /// Kubernetes 1.24, one with the account's name is made.
    Permanent,
    /// For this long, through TokenRequest: at least 10 minutes. The server may shorten it.
    Expiring(Duration),
}

/// A kubeconfig that authenticates as a service account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TokenKubeconfig {
    /// The document, laid out as client-go writes it.
    pub yaml: SecretString,
    /// The token in it.
    pub token: SecretString,
    /// When the token expires, if it does.
    pub expires_at: Option<Time>,
}

/// An account's token Secret. The object is missing only in a plan.
pub(crate) struct TokenSecret {
    pub(crate) change: Change,
    secret: Option<Secret>,
}

impl TokenSecret {
    pub(crate) fn token(&self) -> Option<SecretString> {
        self.secret.as_ref().and_then(token_in)
    }
}

/// The bytes as they are. An empty token is none.
fn token_in(secret: &Secret) -> Option<SecretString> {
    let bytes = &secret.data.as_ref()?.get("token")?.0;
    str::from_utf8(bytes).ok().filter(|token| !token.is_empty()).map(SecretString::from)
}

fn is_token_of(account: &str, secret: &DynamicObject) -> bool {
    secret.data["type"] == TOKEN_TYPE
        && secret.annotations().get(ACCOUNT_NAME).is_some_and(|name| name == account)
}

pub(crate) fn token_secret(namespace: &str, account: &str) -> Desired {
    object::<Secret>(
        Some(namespace),
        account,
        json!({"metadata": {"annotations": {ACCOUNT_NAME: account}}, "type": TOKEN_TYPE}),
    )
}

impl InfraClient {
    /// A kubeconfig for an existing service account, with this client's server and TLS settings.
    ///
    /// A permanent token that the cluster does not fill in before the deadline is a retryable error.
    pub async fn token_kubeconfig(
        &self,
        namespace: &str,
        account: &str,
        lifetime: TokenLifetime,
    ) -> Result<TokenKubeconfig> {
        names::check_name("ServiceAccount", account)?;
        let (token, expires_at) = match lifetime {
            TokenLifetime::Permanent => (self.permanent_token(namespace, account).await?, None),
            TokenLifetime::Expiring(ttl) => self.request_token(namespace, account, ttl).await?,
        };
        Ok(TokenKubeconfig {
            yaml: self.connection.kubeconfig_with_token(account, &token),
            token,
            expires_at,
        })
    }

    async fn request_token(
        &self,
        namespace: &str,
        account: &str,
        ttl: Duration,
    ) -> Result<(SecretString, Option<Time>)> {
        if !(600..=1 << 32).contains(&ttl.as_secs()) {
            return Err(Error::invalid("a token must last at least 10 minutes and at most 2^32 seconds"));
        }
        let (api, params) = (self.api::<ServiceAccount>(namespace)?, PostParams::default());
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": ttl.as_secs()}});
        let action = format!("request a token for ServiceAccount {namespace}/{account}");
        // The typed reply's fields are optional in some Kubernetes versions only.
        let reply: Value =
            self.call(&action, api.create_subresource("token", account, &params, &request)).await?;
        let (token, expiry) = (reply["status"]["token"].as_str(), &reply["status"]["expirationTimestamp"]);
        let empty = || Error::new(ErrorKind::Unavailable, format!("cannot {action}: the reply has no token"));
        Ok((
            token.filter(|token| !token.is_empty()).ok_or_else(empty)?.into(),
            Time::deserialize(expiry).ok(),
        ))
    }

    async fn permanent_token(&self, namespace: &str, name: &str) -> Result<SecretString> {
        let (ensurer, wanted) =
            (self.ensurer(false), object::<ServiceAccount>(Some(namespace), name, json!({})));
        let secret = token_secret(namespace, name);
        let (account, stored) = futures::try_join!(ensurer.read(&wanted), ensurer.read(&secret))?;
        let account =
            account.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("{wanted} does not exist")))?;
        self.await_token(&self.ensure_token_secret(&account, false, stored, false).await?).await
    }

    /// Takes the first Secret that the account lists if that is its token, else the one with its name.
    pub(crate) async fn ensure_token_secret(
        &self,
        account: &DynamicObject,
        account_is_new: bool,
        mut stored: Option<DynamicObject>,
        planning: bool,
    ) -> Result<TokenSecret> {
        let (ensurer, namespace, name) =
            (self.ensurer(planning), account.namespace().unwrap_or_default(), account.name_any());
        let result = |change, object: Option<DynamicObject>| TokenSecret {
            change,
            secret: object.and_then(|object| object.try_parse().ok()),
        };
        if let Some(listed) = account.data["secrets"][0]["name"]
            .as_str()
            .filter(|listed| *listed != name && names::is_subdomain(listed))
        {
            let listed = token_secret(&namespace, listed);
            let readable = ensurer
                .read(&listed)
                .await
                .or_else(|error| if error.http_status() == Some(403) { Ok(None) } else { Err(error) });
            if let Some(secret) = readable?.filter(|secret| is_token_of(&name, secret)) {
                return Ok(result(listed.change(Outcome::Unchanged), Some(secret)));
            }
        }
        let desired = token_secret(&namespace, &name);
        let foreign = || {
            Error::invalid(format!(
                "{desired} is not a token Secret of the account {name}: delete or rename it"
            ))
        };
        if let Some(secret) = &stored {
            if !is_token_of(&name, secret) {
                return Err(foreign());
            }
            // The token of an earlier account of this name is dead.
            let issued_to = secret.annotations().get(ACCOUNT_UID);
            if issued_to.map_or(account_is_new, |uid| Some(uid) != account.metadata.uid.as_ref()) {
                found(ensurer.delete_stored(desired.resource(), secret).await)?;
                stored = None;
            }
        }
        let ensured = ensurer.converge(&desired.clone().create_only(), stored).await?;
        if ensured.object.as_ref().is_some_and(|secret| !is_token_of(&name, secret)) {
            return Err(foreign());
        }
        Ok(result(ensured.change, ensured.object))
    }

    /// Watches from the known version: servers on an old etcd refuse a watch that begins with the state.
    pub(crate) async fn await_token(&self, known: &TokenSecret) -> Result<SecretString> {
        if let Some(token) = known.token() {
            return Ok(token);
        }
        let (namespace, name) = (known.change.namespace.as_deref().unwrap_or_default(), &known.change.name);
        let version = known.secret.as_ref().and_then(ResourceExt::resource_version).unwrap_or_default();
        let (api, params) =
            (self.api::<Secret>(namespace)?, WatchParams::default().fields(&format!("metadata.name={name}")));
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
