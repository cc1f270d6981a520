//! Kubeconfigs that sign in as a service account.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kkp_core::__private::syntax::names;
use kkp_core::{Error, ErrorKind, Result};
use kube::api::PostParams;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::infra::client::InfraClient;

/// How long a token is good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenLifetime {
    /// Until its Secret or account is deleted. An account that has no live token gets a Secret under
    /// a new name, since Kubernetes would fill one of an earlier name with the earlier token.
    ///
    /// That takes `patch` on the account, whose annotation `kkp-sdk/tokens` names the Secret. Without that right
    /// the Secret gets the account's name, and only deleting the account revokes its token for good.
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
        let api = self.api::<ServiceAccount>(namespace)?;
        let params = PostParams::default();
        let request = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"expirationSeconds": ttl.as_secs()},
        });
        let action = format!("request a token for ServiceAccount {namespace}/{account}");
        // The typed reply's fields are optional in some Kubernetes versions only.
        let reply: Value =
            self.call(&action, api.create_subresource("token", account, &params, &request)).await?;
        let status = &reply["status"];
        let Some(token) = status["token"].as_str().filter(|token| !token.is_empty()) else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("cannot {action}: the reply has no token"),
            ));
        };
        Ok((token.into(), Time::deserialize(&status["expirationTimestamp"]).ok()))
    }

    async fn permanent_token(&self, namespace: &str, name: &str) -> Result<SecretString> {
        let step = self.existing_account(namespace, name).await?.token_step()?;
        let issued = self.take_token_step(name, step, false).await?;
        if let Some(warning) = issued.warning {
            tracing::warn!("{}", warning.message);
        }
        self.await_token(&issued.token.secret).await
    }
}
