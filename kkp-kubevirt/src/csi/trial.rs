//! Tries a token with one request.

use std::time::Duration;

use kkp_core::__private::api::get_with_token;
use kkp_core::kubeconfig::Connection;
use kkp_core::{Result, Warning};
use secrecy::SecretString;

use crate::infra::client::InfraClient;

/// An API server's cache learns of a new token a moment after it is stored.
const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// The server that the CSI driver is sent to.
#[derive(Clone, Copy)]
pub(crate) struct CsiServer<'a> {
    pub(crate) infra: &'a InfraClient,
    /// `None` stands for the server of the infra kubeconfig.
    pub(crate) other: Option<&'a Connection>,
}

impl CsiServer<'_> {
    pub(crate) fn connection(&self) -> &Connection {
        self.other.unwrap_or(&self.infra.connection)
    }

    /// Says so if the token does not sign in, or cannot be tried.
    pub(crate) async fn try_token(&self, namespace: &str, token: &SecretString) -> Option<Warning> {
        let mut outcome = self.sign_in(namespace, token).await;
        for pause in PAUSES {
            if outcome.as_ref().is_err_and(|error| error.http_status() == Some(401)) {
                tokio::time::sleep(pause).await;
                outcome = self.sign_in(namespace, token).await;
            }
        }
        let error = outcome.err()?;
        let server = self.connection().server();
        let message = match error.http_status() {
            // It has signed in, and the RoleBinding may not be in force yet.
            Some(403) => return None,
            Some(401) => format!(
                "the CSI token does not sign in at {server}. If that is a gateway which takes no service-account \
                 tokens, name the API server itself with `with_csi_server`"
            ),
            _ => format!("the CSI token could not be tried at {server}: {error:#}"),
        };
        Some(Warning::new("TokenNotAccepted", message))
    }

    async fn sign_in(&self, namespace: &str, token: &SecretString) -> Result<()> {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims?limit=1");
        let open = self.other.is_none().then(|| self.infra.client());
        get_with_token(self.connection(), open, token, &path).await
    }
}
