//! One HTTP/1.1 connection, which carries one request at a time and can be upgraded.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tower::BoxError;

use super::dial::Socket;
use super::message::{Reply, Request, SendError};

pub(super) struct Http1(Mutex<SendRequest<Full<Bytes>>>);

impl Http1 {
    /// Also returns the task that drives the connection.
    pub(super) async fn start(socket: Socket) -> Result<(Self, AbortHandle), BoxError> {
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        Ok((Self(Mutex::new(sender)), tokio::spawn(connection.with_upgrades()).abort_handle()))
    }

    pub(super) async fn send(&self, request: Request) -> Result<Reply, SendError> {
        let mut sender = self.0.lock().await;
        sender.ready().await.map_err(|cause| SendError::Unprocessed(cause.into()))?;
        match sender.try_send_request(request.map(Full::new)).await {
            Ok(reply) => Ok(reply.map(|body| body.map_err(BoxError::from).boxed_unsync())),
            Err(unsent) if unsent.message().is_some() => {
                Err(SendError::Unprocessed(unsent.into_error().into()))
            }
            Err(failure) => Err(SendError::Other(failure.into_error().into())),
        }
    }
}
