//! Sends one request with another token than the kubeconfig's, to see whether the server takes it.

use kube::Client;
use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};

use super::message::OtherToken;
use crate::deadline::{DEFAULT_TIMEOUT, within};
use crate::error::{Error, Result};
use crate::kubeconfig::Connection;

/// Asks for `path` as the token's holder. `open` is a client of the same connection, if there is one.
///
/// Its connection is used unless that carries a client certificate, which the server would take instead.
pub async fn get_with_token(
    connection: &Connection,
    open: Option<&Client>,
    token: &SecretString,
    path: &str,
) -> Result<()> {
    let may_have_certificate = connection.tls.identity.is_some() || connection.user.exec.is_some();
    let client = if let Some(open) = open.filter(|_| !may_have_certificate) {
        open.clone()
    } else {
        let mut anonymous = connection.clone();
        anonymous.user = AuthInfo::default();
        anonymous.tls.identity = None;
        anonymous.client().await?
    };
    let unfit = |_| Error::invalid("the token or the path is not fit for a request");
    let mut header = http::HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
        .map_err(|cause| unfit(http::Error::from(cause)))?;
    header.set_sensitive(true);
    let request = http::Request::get(path).extension(OtherToken(header)).body(Vec::new()).map_err(unfit)?;
    within(DEFAULT_TIMEOUT, Box::pin(client.request_text(request))).await??;
    Ok(())
}
