//! What the transport saw during one operation on a bucket, and the error that follows from it.

use std::sync::Mutex;

use kkp_core::__private::sync::lock;
use kkp_core::{Error, ErrorKind, Result};

tokio::task_local! {
    pub(super) static EXCHANGE: Mutex<Exchange>;
}

/// What the cloud back ends' transport saw during one operation. `object_store`'s own errors quote
/// whole replies, which can hold session tokens, and do not tell a missing key from a missing bucket.
#[derive(Clone, Default)]
pub(super) struct Exchange {
    /// The last reply, if it was no success.
    pub(super) refusal: Option<Refusal>,
    /// Why the last request got no reply.
    pub(super) connection_error: Option<String>,
    /// Whether a request may have been acted on without saying so.
    pub(super) unclear: bool,
    /// The keys that were taken out of a listing, since `object_store` would fail on them.
    pub(super) odd_keys: Vec<String>,
}

/// All that is kept of an error reply.
#[derive(Clone)]
pub(super) struct Refusal {
    pub(super) status: u16,
    /// The store's error code. It is empty if one was due, but is missing.
    pub(super) code: Option<String>,
}

/// How an operation ended.
pub(super) struct Observed<T> {
    pub(super) result: Result<T>,
    /// Whether a request may have been acted on without saying so.
    pub(super) is_unclear: bool,
    pub(super) odd_keys: Vec<String>,
}

/// Runs an operation, and classifies its error by what the transport saw meanwhile.
pub(super) async fn observed<T>(operation: impl Future<Output = object_store::Result<T>>) -> Observed<T> {
    let watched = async {
        let outcome = operation.await;
        let exchange = EXCHANGE.with(|exchange| lock(exchange).clone());
        Observed {
            result: outcome.map_err(|error| classify(error, &exchange)),
            is_unclear: exchange.unclear,
            odd_keys: exchange.odd_keys,
        }
    };
    EXCHANGE.scope(Mutex::default(), watched).await
}

fn classify(error: object_store::Error, exchange: &Exchange) -> Error {
    use object_store::Error as Store;
    if let Some(cause) = &exchange.connection_error {
        return Error::new(ErrorKind::Unavailable, format!("the connection failed: {cause}"));
    }
    let kind = match &error {
        Store::NotFound { .. } => ErrorKind::NotFound,
        Store::AlreadyExists { .. } => ErrorKind::AlreadyExists,
        Store::Precondition { .. } | Store::NotModified { .. } => ErrorKind::Conflict,
        Store::NotSupported { .. } | Store::NotImplemented { .. } => ErrorKind::Unsupported,
        Store::PermissionDenied { .. } | Store::Unauthenticated { .. } => ErrorKind::Denied,
        Store::InvalidPath { .. } => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    };
    let Some(Refusal { status, code }) = &exchange.refusal else {
        return Error::new(kind, "the store failed").with_source(error);
    };
    let said = format!("the store answered HTTP {status} {}", code.as_deref().unwrap_or_default());
    let refusal = Error::from_http_status(*status, said.trim_end());
    match (code.as_deref(), kind) {
        (Some("NoSuchBucket"), _) => {
            refusal.with_kind(ErrorKind::Invalid).with_context("the bucket does not exist")
        }
        // S3 gives a code for a missing key. An ingress with a wrong route gives none.
        (Some(""), _) if *status == 404 => refusal
            .with_kind(ErrorKind::Invalid)
            .with_context("the endpoint does not answer as a bucket does"),
        (_, ErrorKind::AlreadyExists | ErrorKind::Conflict) => refusal.with_kind(kind),
        _ => refusal,
    }
}
