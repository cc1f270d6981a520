//! Deadlines and classified, discreet errors for calls to an API server.

use std::fmt::{Debug, Display};
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ListParams};
use kube::core::Status;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Result};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs a request under the default deadline. `action` completes the sentence "cannot …".
pub async fn call<T>(action: impl Display, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    call_within(DEFAULT_TIMEOUT, action, request).await
}

pub async fn call_within<T>(
    timeout: Duration,
    action: impl Display,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let outcome = within(timeout, Box::pin(request)).await.and_then(|reply| reply.map_err(Error::from));
    outcome.map_err(|error| error.with_context(format_args!("cannot {action}")))
}

/// Lists in pages, each under the default deadline, so that only one is in memory at a time.
pub async fn for_each_listed<K: Clone + Debug + DeserializeOwned>(
    action: &str,
    api: &Api<K>,
    params: ListParams,
    mut visit: impl FnMut(K) -> Result<()>,
) -> Result<()> {
    let mut params = params.limit(200);
    loop {
        let page = call(action, api.list(&params)).await?;
        page.items.into_iter().try_for_each(&mut visit)?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

pub async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T> {
    let outcome = tokio::time::timeout(timeout, work).await;
    outcome.map_err(|_| Error::new(ErrorKind::Unavailable, format!("no answer within {timeout:?}")))
}

/// Classifies the error, and drops the parts of it that can quote an object or a kubeconfig.
impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        use kube::Error as Kube;
        let unavailable = |message| Error::new(ErrorKind::Unavailable, message);
        match error {
            Kube::Api(status) => from_status(&status),
            Kube::HyperError(cause) => unavailable("the connection failed").with_source(cause),
            Kube::Service(cause) if cause.is::<kube::client::AuthError>() => no_credentials(),
            Kube::Service(cause) => unavailable("the connection failed").with_source(cause),
            Kube::ReadEvents(cause) => unavailable("the watch broke off").with_source(cause),
            Kube::SerdeError(_) | Kube::FromUtf8(_) => unavailable("the reply is not the expected JSON"),
            Kube::Auth(_) => no_credentials(),
            Kube::RustlsTls(_) => {
                Error::invalid("the certificate authority, client certificate or key is unusable")
            }
            Kube::BuildRequest(_) | Kube::HttpError(_) => Error::invalid("a name is not fit for a request"),
            Kube::ProxyProtocolUnsupported { .. } => {
                Error::invalid("the proxy must be an http, https or socks5 URL")
            }
            _ => Error::invalid("the client's configuration is unusable"),
        }
    }
}

/// Runs independent requests, at most `limit` at a time, and keeps their order.
pub async fn concurrently<F: Future>(limit: usize, work: Vec<F>) -> Vec<F::Output> {
    let numbered: Vec<_> =
        work.into_iter().enumerate().map(|(index, job)| async move { (index, job.await) }).collect();
    let mut done: Vec<_> = futures::stream::iter(numbered).buffer_unordered(limit.max(1)).collect().await;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, output)| output).collect()
}

fn no_credentials() -> Error {
    Error::new(ErrorKind::Denied, "the kubeconfig's token, token file or command gave no usable credentials")
}

fn from_status(status: &Status) -> Error {
    let causes = status.details.as_ref().map_or(&[][..], |details| &details.causes);
    let text = if status.code == 422 && !causes.is_empty() {
        let causes =
            causes.iter().map(|cause| format!("{}: {}", cause.field, without_values(&cause.message)));
        causes.collect::<Vec<_>>().join("; ")
    } else {
        without_values(&status.message)
    };
    let error = Error::from_http_status(status.code, format!("{text} (HTTP {})", status.code));
    if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") {
        return error.with_kind(ErrorKind::Unavailable);
    }
    if status.reason == "AlreadyExists" {
        return error.with_kind(ErrorKind::AlreadyExists);
    }
    match status.details.as_ref().map(|details| details.retry_after_seconds) {
        Some(seconds @ 1..) => error.with_retry_after(Duration::from_secs(seconds.min(300).into())),
        _ => error,
    }
}

/// The server and webhooks quote what they refuse, up to the whole object with its credentials.
fn without_values(message: &str) -> String {
    let quoted = ["value: ", "{", "map["].iter().filter_map(|mark| Some((message.find(mark)?, *mark))).min();
    let Some((at, mark)) = quoted else { return message.chars().take(400).collect() };
    let head: String = message[..at].chars().take(400).collect();
    let verdicts = ["is immutable", "cannot change roleRef"];
    let verdict = verdicts.iter().find(|verdict| message.ends_with(*verdict));
    let head = if mark == "value: " { head + "value" } else { head + "…" };
    verdict.map_or_else(|| head.clone(), |verdict| format!("{head}: {verdict}"))
}

#[cfg(test)]
mod tests {
    use super::without_values;

    #[test]
    fn quoted_values_are_cut() {
        assert_eq!(without_values(r#"patch: Invalid value: "{\"token\":\"MARK\"}""#), "patch: Invalid value");
        assert_eq!(without_values("denied: v1.CloudSpec{Token:MARK}"), "denied: v1.CloudSpec…");
        assert_eq!(
            without_values(r#"Invalid value: "x": field is immutable"#),
            "Invalid value: is immutable"
        );
        assert_eq!(without_values(r#"secrets "a" not found"#), r#"secrets "a" not found"#);
    }
}
