//! One HTTP/2 connection, and the pings that tell whether it is alive.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::future::select;
use futures::stream;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong, Reason, RecvStream};
use http::header::CONTENT_LENGTH;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::dial::Socket;
use super::message::{Body, Reply, Request, SendError};
use crate::sync::lock;

const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A request that has no reply after this long brings the next ping forward.
const PING_AFTER_REQUEST: Duration = Duration::from_secs(1);
/// After this much silence since a ping, new requests go elsewhere. A leader then still has time to renew its Lease.
const SUSPECT_AFTER: Duration = Duration::from_secs(3);
/// After this much, the connection is closed.
const DEAD_AFTER: Duration = Duration::from_secs(8);

/// What kube-apiserver allows. It is assumed until the server has said, and is never exceeded.
const MOST_STREAMS: usize = 100;
const STREAM_WINDOW: u32 = 2 << 20;
/// Larger than all streams' windows together, so that replies which nobody reads hold up no other.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MOST_HEADER_BYTES: u32 = 1 << 20;

pub(super) struct Http2 {
    sender: SendRequest<Bytes>,
    pulse: Arc<Pulse>,
    /// Turns true with the first answer to a ping, which comes after the server's settings.
    has_settings: watch::Receiver<bool>,
}

#[derive(Default)]
struct Pulse {
    /// While a ping is out, since when nothing has come from the server.
    silent_since: Mutex<Option<Instant>>,
    ping_now: Notify,
}

impl Http2 {
    /// Also returns the task that drives the connection, which ends if the server falls silent.
    pub(super) async fn start(socket: Socket) -> Result<(Self, AbortHandle), BoxError> {
        let mut builder = Builder::new();
        builder
            .initial_max_send_streams(MOST_STREAMS)
            .max_header_list_size(MOST_HEADER_BYTES)
            .enable_push(false);
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, mut connection) = builder.handshake(socket).await?;
        let pings = connection.ping_pong().ok_or("the connection cannot send pings")?;
        let pulse = Arc::new(Pulse::default());
        let (announce, has_settings) = watch::channel(false);
        let pinging = pulse.clone().ping_until_dead(pings, announce);
        let task = tokio::spawn(async move {
            select(connection, pin!(pinging)).await;
        });
        Ok((Self { sender, pulse, has_settings }, task.abort_handle()))
    }

    /// How many requests it can carry at once.
    pub(super) fn capacity(&self) -> usize {
        self.sender.current_max_send_streams().clamp(1, MOST_STREAMS)
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.pulse.silence() >= SUSPECT_AFTER
    }

    /// Waits until [`capacity`](Self::capacity) is the server's own word, and tells whether it came.
    pub(super) async fn await_settings(&self) -> bool {
        self.has_settings.clone().wait_for(|has_settings| *has_settings).await.is_ok()
    }

    pub(super) async fn send(&self, request: Request) -> Result<Reply, SendError> {
        let (mut head, body) = request.into_parts();
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let unsent = |cause| SendError::Unprocessed(self.pulse.explain(cause));
        let mut sender = self.sender.clone().ready().await.map_err(unsent)?;
        let (mut reply, mut outgoing) =
            sender.send_request(http::Request::from_parts(head, ()), body.is_empty()).map_err(unsent)?;
        if !body.is_empty() {
            // If this fails, the reply says why.
            let _ = outgoing.send_data(body, true);
        }
        let reply = if let Ok(reply) = timeout(PING_AFTER_REQUEST, &mut reply).await {
            reply
        } else {
            self.pulse.ping_now.notify_one();
            reply.await
        };
        match reply {
            Ok(reply) => Ok(reply.map(|incoming| body_of(incoming, self.pulse.clone()))),
            Err(cause) if was_turned_away(&cause) => Err(SendError::Unprocessed(cause.into())),
            Err(cause) => Err(SendError::Other(self.pulse.explain(cause))),
        }
    }
}

/// Whether the server said that it would not start on the request.
fn was_turned_away(cause: &h2::Error) -> bool {
    let is_shutting_down = cause.is_go_away() && cause.reason() == Some(Reason::NO_ERROR);
    cause.is_remote() && (is_shutting_down || cause.reason() == Some(Reason::REFUSED_STREAM))
}

fn body_of(incoming: RecvStream, pulse: Arc<Pulse>) -> Body {
    let frames = stream::try_unfold((incoming, pulse), |(mut incoming, pulse)| async move {
        let data = match incoming.data().await {
            Some(Ok(data)) => data,
            // A server ends so when it has answered without reading the whole request.
            Some(Err(cause)) if cause.is_reset() && cause.reason() == Some(Reason::NO_ERROR) => {
                return Ok(None);
            }
            Some(Err(cause)) => return Err(pulse.explain(cause)),
            None => return Ok(None),
        };
        pulse.heard_data();
        // This fails only for a stream that has ended.
        let _ = incoming.flow_control().release_capacity(data.len());
        Ok(Some((Frame::data(data), (incoming, pulse))))
    });
    StreamBody::new(frames).boxed_unsync()
}

impl Pulse {
    fn silence(&self) -> Duration {
        lock(&self.silent_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// On a slow link, the answer to a ping queues behind such data.
    fn heard_data(&self) {
        if let Some(since) = lock(&self.silent_since).as_mut() {
            *since = Instant::now();
        }
    }

    async fn ping_until_dead(self: Arc<Self>, mut pings: PingPong, has_settings: watch::Sender<bool>) {
        loop {
            *lock(&self.silent_since) = Some(Instant::now());
            let mut answer = pin!(pings.ping(Ping::opaque()));
            loop {
                match timeout(DEAD_AFTER.saturating_sub(self.silence()), &mut answer).await {
                    Ok(Ok(_)) => break,
                    Err(_) if self.silence() < DEAD_AFTER => {}
                    _ => return,
                }
            }
            *lock(&self.silent_since) = None;
            has_settings.send_replace(true);
            let _ = timeout(PING_INTERVAL, self.ping_now.notified()).await;
        }
    }

    fn explain(&self, cause: h2::Error) -> BoxError {
        if self.silence() >= DEAD_AFTER {
            return format!("the server answered no ping within {DEAD_AFTER:?}").into();
        }
        cause.into()
    }
}
