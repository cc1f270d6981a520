//! What is done to a reply before kube reads it.
//!
//! kube keeps only the body of a refusal, so what else the caller should know is written into that.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use serde_json::{Value, json};
use tower::BoxError;

use super::message::Reply;
use crate::syntax::size::too_large;

pub(super) fn limited(reply: Reply, limit: usize) -> Reply {
    let name_limit = move |cause: BoxError| -> BoxError {
        if !cause.is::<LengthLimitError>() {
            return cause;
        }
        format!("the reply is refused: {} (see `KubeconfigLoader::with_reply_limit`)", too_large(limit))
            .into()
    };
    reply.map(|body| Limited::new(body, limit).map_err(name_limit).boxed_unsync())
}

/// Puts a `Retry-After` header into the Status, and says so if a 401 is due to an expired ID token.
pub(super) async fn annotated(reply: Reply, id_token_expiry: Option<Timestamp>) -> Result<Reply, BoxError> {
    let code = reply.status();
    if code.as_u16() < 400 {
        return Ok(reply);
    }
    let now = Timestamp::now();
    let retry_after =
        reply.headers().get(RETRY_AFTER).and_then(|header| seconds_in(header.to_str().ok()?, now));
    let expired = id_token_expiry.filter(|expiry| code == StatusCode::UNAUTHORIZED && *expiry <= now);
    if retry_after.is_none() && expired.is_none() {
        return Ok(reply);
    }
    let (mut head, body) = reply.into_parts();
    let mut status = status_in(&body.collect().await?.to_bytes(), code);
    if let Some(seconds) = retry_after {
        status["details"]["retryAfterSeconds"] = seconds.into();
    }
    if let Some(expiry) = expired {
        status["message"] = format!("the kubeconfig's OIDC `id-token` expired at {expiry}: run kubectl to refresh it, or sign in through an `exec` plug-in").into();
    }
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(Reply::from_parts(head, Full::from(status.to_string()).map_err(BoxError::from).boxed_unsync()))
}

/// The header has a number of seconds, or a date.
fn seconds_in(header: &str, now: Timestamp) -> Option<u32> {
    let seconds = match header.trim().parse::<i64>() {
        Ok(seconds) => seconds,
        Err(_) => DateTimeParser::new().parse_timestamp(header.trim()).ok()?.as_second() - now.as_second(),
    };
    (seconds > 0).then(|| seconds.try_into().unwrap_or(u32::MAX))
}

/// Priority and Fairness, and most gateways, answer with something other than a Status.
fn status_in(body: &[u8], code: StatusCode) -> Value {
    let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
    let has_room_for_details = parsed["details"].is_null() || parsed["details"].is_object();
    if parsed["kind"] == "Status" && has_room_for_details {
        return parsed;
    }
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""),
        "message": String::from_utf8_lossy(body).trim(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (header, seconds) in [
            ("7", Some(7)),
            (" 7 ", Some(7)),
            ("99999999999", Some(u32::MAX)),
            ("Thu, 01 Jan 2026 00:01:00 GMT", Some(60)),
            ("Wed, 31 Dec 2025 00:00:00 GMT", None),
            ("0", None),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(seconds_in(header, now), seconds, "{header}");
        }
    }
}
