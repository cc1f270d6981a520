//! Classifies kube's errors, and keeps out of them what a server quotes.

use std::time::Duration;

use kube::core::Status;

use super::classified::{Error, ErrorKind};

/// In seconds. A server that asks for a longer pause is more likely broken than busy.
const LONGEST_RETRY_AFTER: u32 = 3600;
/// How much of a server's message is kept, in characters.
const LONGEST_MESSAGE: usize = 400;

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
    // For a reply that is no Status, kube puts a sentence of its own there.
    let is_word = !status.reason.is_empty() && status.reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let error = error.with_status_reason(is_word.then_some(&status.reason));
    if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") {
        return error.with_kind(ErrorKind::Unavailable);
    }
    if status.reason == "AlreadyExists" {
        return error.with_kind(ErrorKind::AlreadyExists);
    }
    match status.details.as_ref().map(|details| details.retry_after_seconds) {
        Some(seconds @ 1..) => {
            error.with_retry_after(Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER).into()))
        }
        _ => error,
    }
}

/// The server and webhooks quote what they refuse, up to the whole object with its credentials.
fn without_values(message: &str) -> String {
    let clipped = |text: &str| text.chars().take(LONGEST_MESSAGE).collect::<String>();
    let quote_marks = ["value: ", "{", "map["];
    let Some(quote_start) = quote_marks.iter().filter_map(|mark| message.find(mark)).min() else {
        return clipped(message);
    };
    let (head, quote) = message.split_at(quote_start);
    let placeholder = if quote.starts_with("value: ") { "value" } else { "…" };
    let known_endings = ["is immutable", "cannot change roleRef"];
    match known_endings.iter().find(|ending| quote.ends_with(*ending)) {
        Some(ending) => format!("{}{placeholder}: {ending}", clipped(head)),
        None => format!("{}{placeholder}", clipped(head)),
    }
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
