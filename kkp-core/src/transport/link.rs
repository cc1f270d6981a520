//! An open connection of either protocol: how many requests it carries, and when it is closed for idling.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tower::BoxError;

use super::dial::{Dialer, Protocol};
use super::http1::Http1;
use super::http2::Http2;
use super::message::{Body, Reply, Request, SendError};
use crate::kubeconfig::idle::{IdleConnections, Place};
use crate::sync::lock;

const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// HTTP/1.1 has no ping, so an older idle connection might be dead without a sign.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// The caps that an idle connection counts against: its client's, and its loader's.
pub(super) type IdleCaps = [IdleConnections; 2];

enum Sender {
    Http1(Http1),
    Http2(Http2),
}

pub(super) struct Link {
    sender: Sender,
    /// Drives the connection. Ending it closes that.
    task: AbortHandle,
    runtime: Handle,
    idle_caps: IdleCaps,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    requests: usize,
    idle: Option<Idle>,
    /// Whether it takes no new request.
    is_retired: bool,
}

struct Idle {
    places: [Place; 2],
    until: Instant,
    timer: AbortHandle,
}

impl Drop for Idle {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

impl Link {
    pub(super) async fn open(dialer: &Dialer, idle_caps: IdleCaps) -> Result<Arc<Self>, BoxError> {
        let (sender, task) = match dialer.dial(Protocol::Http2).await? {
            (socket, Protocol::Http1) => {
                Http1::start(socket).await.map(|(sender, task)| (Sender::Http1(sender), task))?
            }
            (socket, Protocol::Http2) => {
                Http2::start(socket).await.map(|(sender, task)| (Sender::Http2(sender), task))?
            }
        };
        Ok(Arc::new(Self { sender, task, runtime: Handle::current(), idle_caps, usage: Mutex::default() }))
    }

    pub(super) fn protocol(&self) -> Protocol {
        match self.sender {
            Sender::Http1(_) => Protocol::Http1,
            Sender::Http2(_) => Protocol::Http2,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.task.is_finished() && !lock(&self.usage).is_retired
    }

    pub(super) fn is_suspect(&self) -> bool {
        matches!(&self.sender, Sender::Http2(sender) if sender.is_suspect())
    }

    /// Waits until it is known how many requests fit, and tells whether the connection lived that long.
    pub(super) async fn await_capacity(&self) -> bool {
        match &self.sender {
            Sender::Http1(_) => true,
            Sender::Http2(sender) => sender.await_settings().await,
        }
    }

    /// Room for one more request, if there is any.
    pub(super) fn claim(self: &Arc<Self>) -> Option<Slot> {
        let capacity = match &self.sender {
            Sender::Http1(_) => 1,
            Sender::Http2(sender) => sender.capacity(),
        };
        let mut usage = lock(&self.usage);
        if let Some(idle) = usage.idle.take() {
            // The margin keeps a request from racing the timer.
            let is_in_time = Instant::now() + Duration::from_secs(1) < idle.until;
            usage.is_retired |= !is_in_time || !idle.places.iter().all(Place::leave);
        }
        if usage.is_retired || usage.requests >= capacity {
            return None;
        }
        usage.requests += 1;
        Some(Slot { link: self.clone(), is_complete: false })
    }

    /// Counts a connection that carries no request as idle, and starts its time-out.
    pub(super) fn idle_if_unused(&self) {
        let mut usage = lock(&self.usage);
        if usage.requests > 0 || usage.idle.is_some() {
            return;
        }
        if usage.is_retired {
            return self.task.abort();
        }
        let timeout =
            if self.protocol() == Protocol::Http1 { HTTP1_IDLE_TIMEOUT } else { HTTP2_IDLE_TIMEOUT };
        let until = Instant::now() + timeout;
        let task = self.task.clone();
        let timer = self.runtime.spawn(async move {
            tokio::time::sleep_until(until).await;
            task.abort();
        });
        let places = self.idle_caps.each_ref().map(|cap| cap.add(self.task.clone()));
        usage.idle = Some(Idle { places, until, timer: timer.abort_handle() });
    }

    /// Sends it no new request. It closes with its last one.
    pub(super) fn retire(&self) {
        lock(&self.usage).is_retired = true;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One request's share of a connection, from before it is sent until its reply has been read or dropped.
pub(super) struct Slot {
    link: Arc<Link>,
    is_complete: bool,
}

impl Slot {
    pub(super) fn protocol(&self) -> Protocol {
        self.link.protocol()
    }

    pub(super) async fn send(self, request: Request) -> Result<Reply, SendError> {
        let sent = match &self.link.sender {
            Sender::Http1(sender) => sender.send(request).await,
            Sender::Http2(sender) => sender.send(request).await,
        };
        if matches!(sent, Err(SendError::Unprocessed(_))) {
            self.link.retire();
        }
        Ok(sent?.map(|body| self.held_until_end_of(body)))
    }

    fn held_until_end_of(self, body: Body) -> Body {
        let frames = stream::try_unfold((body, self), |(mut body, mut slot)| async move {
            let Some(frame) = body.frame().await else {
                slot.complete();
                return Ok(None);
            };
            Ok(Some((frame?, (body, slot))))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    fn complete(&mut self) {
        self.is_complete = true;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        {
            let mut usage = lock(&self.link.usage);
            usage.requests -= 1;
            // HTTP/1.1 has no way to abandon one request and go on.
            usage.is_retired |= !self.is_complete && self.link.protocol() == Protocol::Http1;
        }
        self.link.idle_if_unused();
    }
}
