//! The bodies of faulty replies.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use hyper::body::{Body, Frame};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::upstream::Failure;

type Part = Result<Frame<Bytes>, Failure>;

/// A body of spaces that never ends.
pub(super) struct Endless;

impl Body for Endless {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Part>> {
        static SPACES: [u8; 8192] = [b' '; 8192];
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(&SPACES)))))
    }
}

/// Another body, each part of which comes a fixed time late.
pub(super) struct Lagging {
    due: UnboundedReceiver<Part>,
    _relay: JoinSet<()>,
}

impl Lagging {
    pub(super) fn new(mut body: BoxBody<Bytes, Failure>, lag: Duration) -> Self {
        let (hold, mut held) = unbounded_channel();
        let (pass_on, due) = unbounded_channel();
        let mut relay = JoinSet::new();
        relay.spawn(async move {
            while let Some(part) = body.frame().await {
                hold.send((Instant::now() + lag, part)).ok();
            }
        });
        relay.spawn(async move {
            while let Some((until, part)) = held.recv().await {
                sleep_until(until).await;
                pass_on.send(part).ok();
            }
        });
        Self { due, _relay: relay }
    }
}

impl Body for Lagging {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Part>> {
        self.due.poll_recv(context)
    }
}
