//! The requests, replies and failures that pass through the transport.

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use tower::BoxError;

/// Its body is in memory, so that it can be sent again. Its URL is absolute.
pub(super) type Request = http::Request<Bytes>;
pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;
pub(super) type Reply = http::Response<Body>;

pub(super) enum SendError {
    /// The server has certainly not acted, so the request may go over another connection.
    Unprocessed(BoxError),
    Other(BoxError),
}

/// A request's extension: the `Authorization` header that takes the place of the client's whole identity.
#[derive(Clone)]
pub(super) struct OtherToken(pub(super) http::HeaderValue);

/// A request's extension: it is not sent, and only has a connection opened for those that will follow.
#[derive(Clone)]
pub(super) struct OnlyConnect;
