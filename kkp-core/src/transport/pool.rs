//! One client's connections. A request takes the oldest that has room, and a new one is opened if none has.
//!
//! So watches that fill a connection starve no request.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use http::header::UPGRADE;
use tower::BoxError;

use super::dial::{Dialer, Protocol};
use super::http1::Http1;
use super::link::{IdleCaps, Link, Slot};
use super::message::{Reply, Request, SendError};
use crate::kubeconfig::idle::IdleConnections;
use crate::sync::lock;

/// Enough for the reads of a KubeVirt pass over HTTP/1.1.
const MOST_IDLE_PER_CLIENT: usize = 10;
/// How often a request that no server has seen is sent over another connection.
const MOST_RESENDS: usize = 3;

/// The failure of a dial that several requests were waiting for.
type SharedError = Arc<dyn std::error::Error + Send + Sync>;
type Dial = BoxFuture<'static, Result<Arc<Link>, SharedError>>;

pub(super) struct Pool {
    dialer: Dialer,
    idle_caps: IdleCaps,
    state: Mutex<State>,
}

struct State {
    links: Vec<Arc<Link>>,
    /// What the server chose last, or is hoped to.
    protocol: Protocol,
    /// How many connections have been opened.
    opened: u64,
    /// It lives only while something waits for it.
    dial: Option<WeakShared<Dial>>,
}

/// How a request that found no room gets some.
enum Way {
    /// A connection has been opened since it looked.
    LookAgain,
    /// One HTTP/2 connection serves all who wait.
    Join(Shared<Dial>),
    DialAlone,
}

impl Pool {
    pub(super) fn new(dialer: Dialer, loaders_idle: IdleConnections) -> Arc<Self> {
        let protocol = if dialer.is_secure() { Protocol::Http2 } else { Protocol::Http1 };
        let state = Mutex::new(State { links: Vec::new(), protocol, opened: 0, dial: None });
        Arc::new(Self {
            dialer,
            idle_caps: [IdleConnections::at_most(MOST_IDLE_PER_CLIENT), loaders_idle],
            state,
        })
    }

    pub(super) async fn send(self: &Arc<Self>, request: Request) -> Result<Reply, BoxError> {
        if request.headers().contains_key(UPGRADE) {
            return self.upgrade(request).await;
        }
        let mut resends = 0;
        loop {
            let slot = self.slot_for(&request).await?;
            let mut copy = request.clone();
            if slot.protocol() == Protocol::Http1 {
                self.dialer.address_http1(&mut copy);
            }
            match slot.send(copy).await {
                Ok(reply) => return Ok(reply),
                Err(SendError::Unprocessed(_)) if resends < MOST_RESENDS => resends += 1,
                Err(SendError::Unprocessed(cause) | SendError::Other(cause)) => return Err(cause),
            }
        }
    }

    /// Starts the dial that the next requests will share, unless there is a connection.
    pub(super) fn dial_ahead(self: &Arc<Self>) {
        let (links, opened) = self.usable_links();
        if links.is_empty()
            && let Way::Join(dial) = self.way_to_room(opened)
        {
            tokio::spawn(dial);
        }
    }

    /// `exec` and port forwarding take over an HTTP/1.1 connection of their own.
    async fn upgrade(&self, mut request: Request) -> Result<Reply, BoxError> {
        let (socket, _) = self.dialer.dial(Protocol::Http1).await?;
        let (sender, _task) = Http1::start(socket).await?;
        self.dialer.address_http1(&mut request);
        sender.send(request).await.map_err(|(SendError::Unprocessed(cause) | SendError::Other(cause))| cause)
    }

    async fn slot_for(self: &Arc<Self>, request: &Request) -> Result<Slot, BoxError> {
        // A request past the server's limit queues until another ends, which a watch may never do.
        let needs_known_capacity = is_long_running(request);
        loop {
            let (links, opened) = self.usable_links();
            for link in links {
                if needs_known_capacity && !link.await_capacity().await {
                    continue;
                }
                if let Some(slot) = link.claim() {
                    return Ok(slot);
                }
            }
            match self.way_to_room(opened) {
                Way::LookAgain => {}
                Way::Join(dial) => {
                    let link = dial.await?;
                    if needs_known_capacity && !link.await_capacity().await {
                        return Err("the new connection was closed, or stayed silent".into());
                    }
                    if let Some(slot) = link.claim() {
                        return Ok(slot);
                    }
                }
                Way::DialAlone => {
                    let link = Link::open(&self.dialer, self.idle_caps.clone()).await?;
                    let slot = link.claim();
                    self.add(link);
                    return slot.ok_or_else(|| "the new connection takes no request".into());
                }
            }
        }
    }

    /// With the count of connections opened so far.
    fn usable_links(&self) -> (Vec<Arc<Link>>, u64) {
        let mut state = lock(&self.state);
        state.links.retain(|link| link.is_open());
        (state.links.iter().filter(|link| !link.is_suspect()).cloned().collect(), state.opened)
    }

    fn way_to_room(self: &Arc<Self>, opened_before: u64) -> Way {
        let mut state = lock(&self.state);
        if state.protocol == Protocol::Http1 {
            return Way::DialAlone;
        }
        if state.opened != opened_before {
            return Way::LookAgain;
        }
        let under_way =
            state.dial.as_ref().and_then(WeakShared::upgrade).filter(|dial| dial.peek().is_none());
        let dial = under_way.unwrap_or_else(|| self.clone().dial_for_all().boxed().shared());
        state.dial = dial.downgrade();
        Way::Join(dial)
    }

    async fn dial_for_all(self: Arc<Self>) -> Result<Arc<Link>, SharedError> {
        let link = Link::open(&self.dialer, self.idle_caps.clone()).await?;
        // Those who wait for it may all give up.
        link.idle_if_unused();
        self.add(link.clone());
        Ok(link)
    }

    fn add(&self, link: Arc<Link>) {
        let mut state = lock(&self.state);
        state.protocol = link.protocol();
        state.opened += 1;
        state.links.push(link);
    }
}

/// Whether it is a watch, or follows a log.
fn is_long_running(request: &Request) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    parameters.any(|parameter| ["watch=true", "watch=1", "follow=true"].contains(&parameter))
}
