//! The proxy itself: it accepts connections, applies the rules and forwards.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::bodies::{Endless, Lagging};
use super::fault::{Fault, Rule, Trap};
use super::requests::{Request, Requests};
use super::upstream::{Failure, Stream, Upstream};
use crate::error::{Context, Error, Result};
use crate::servers::authority::ProxyTls;
use crate::servers::listener::Listener;
use crate::sync::lock;

type Reply = Response<BoxBody<Bytes, Failure>>;

/// What kube-apiserver allows on one HTTP/2 connection.
const MOST_STREAMS: u32 = 100;

#[derive(Default)]
struct State {
    latency: Duration,
    rules: Vec<(Rule, Trap)>,
    seen: Requests,
    is_http1_only: bool,
    accepted_connections: usize,
    open_connections: usize,
}

struct Shared {
    port: u16,
    tls: Option<ProxyTls>,
    state: Mutex<State>,
    silence: Notify,
}

/// Counts a connection as open until it is dropped.
struct OpenConnection<'a>(&'a Shared);

impl<'a> OpenConnection<'a> {
    fn count(shared: &'a Shared) -> Self {
        let mut state = lock(&shared.state);
        state.accepted_connections += 1;
        state.open_connections += 1;
        Self(shared)
    }
}

impl Drop for OpenConnection<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).open_connections -= 1;
    }
}

/// A proxy on loopback that records requests, adds latency and injects faults. It speaks HTTP/1.1 and,
/// before an API server, HTTP/2 with that server's limit of 100 streams.
///
/// It runs on the Tokio runtime that started it, until it is dropped.
///
/// ```no_run
/// use kkp_testkit::{Fault, Minio, Proxy, Request, Rule};
///
/// # async fn test() -> kkp_testkit::Result<()> {
/// let minio = Minio::start().await?;
/// let proxy = Proxy::start(minio.url()).await?;
/// let trap = proxy.inject(Rule::new(Fault::LoseReply).matching(Request::is_write));
/// // Run the code under test against `proxy.url()`.
/// assert_eq!(trap.hits(), 1);
/// # Ok(()) }
/// ```
///
/// Starting fails for a server that is not at `127.0.0.1`, or whose URL has no port.
pub struct Proxy {
    url: Url,
    shared: Arc<Shared>,
    _listener: Listener,
}

impl Proxy {
    /// Starts a proxy before a plain-HTTP server on 127.0.0.1. For an API server, see
    /// [`ControlPlane::proxy`](crate::ControlPlane::proxy).
    pub async fn start(server: &Url) -> Result<Self> {
        Self::open(server, None).await
    }

    pub(crate) async fn open(server: &Url, tls: Option<ProxyTls>) -> Result<Self> {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let is_loopback = server.scheme() == scheme && server.host_str() == Some("127.0.0.1");
        let Some(port) = server.port().filter(|_| is_loopback) else {
            return Err(Error::new(format!(
                "a proxy stands before {scheme}://127.0.0.1:PORT only, not {server}"
            )));
        };
        let shared = Arc::new(Shared { port, tls, state: Mutex::default(), silence: Notify::new() });
        let serving = Arc::clone(&shared);
        let listener = Listener::open(move |stream| Arc::clone(&serving).serve(stream)).await?;
        let url = format!("{scheme}://{}", listener.address).parse().to("form the proxy's URL")?;
        Ok(Self { url, shared, _listener: listener })
    }

    /// Where clients reach the proxy.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Adds a round-trip time. Each request pays it once, and a new connection once more for TCP and
    /// once more for TLS.
    pub fn set_latency(&self, round_trip: Duration) {
        lock(&self.shared.state).latency = round_trip;
    }

    /// Adds a rule. Of several that take a request, the oldest applies.
    pub fn inject(&self, rule: Rule) -> Trap {
        let trap = Trap::new();
        lock(&self.shared.state).rules.push((rule, trap.clone()));
        trap
    }

    /// Offers new connections no HTTP/2, as some gateways do.
    pub fn disable_http2(&self) {
        lock(&self.shared.state).is_http1_only = true;
    }

    /// Lets every open connection fall silent for good, as when a NAT forgets them: nothing passes either
    /// way, and neither side is told. New connections work.
    pub fn silence_connections(&self) {
        self.shared.silence.notify_waiters();
    }

    /// How many connections clients have made since the start.
    pub fn accepted_connections(&self) -> usize {
        lock(&self.shared.state).accepted_connections
    }

    /// How many of them are open. A silenced one counts as open for ever.
    pub fn open_connections(&self) -> usize {
        lock(&self.shared.state).open_connections
    }

    /// The requests since the start or the last [`take_requests`](Self::take_requests).
    pub fn requests(&self) -> Requests {
        lock(&self.shared.state).seen.clone()
    }

    /// Like [`requests`](Self::requests), and starts counting afresh.
    pub fn take_requests(&self) -> Requests {
        std::mem::take(&mut lock(&self.shared.state).seen)
    }
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Proxy").field("url", &self.url.as_str()).finish_non_exhaustive()
    }
}

impl Shared {
    async fn delay(&self) {
        let latency = lock(&self.state).latency;
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
    }

    /// A silenced connection stays open, but is never looked at again.
    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<(), Failure> {
        let silenced = self.silence.notified();
        let _open = OpenConnection::count(&self);
        let mut serving = pin!(self.clone().speak(socket));
        tokio::select! {
            biased;
            () = silenced => std::future::pending().await,
            outcome = &mut serving => outcome,
        }
    }

    async fn speak(self: Arc<Self>, socket: TcpStream) -> Result<(), Failure> {
        self.delay().await;
        let (stream, is_http2) = self.accept(socket).await?;
        let upstream = Arc::new(Upstream::new(self.port, self.tls.as_ref().map(|tls| tls.client.clone())));
        let service = service_fn(move |request| self.clone().handle(request, upstream.clone()));
        if is_http2 {
            let mut server = http2::Builder::new(TokioExecutor::new());
            return Ok(server
                .max_concurrent_streams(MOST_STREAMS)
                .serve_connection(TokioIo::new(stream), service)
                .await?);
        }
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    /// Also tells whether the client chose HTTP/2.
    async fn accept(&self, socket: TcpStream) -> Result<(Box<dyn Stream>, bool), Failure> {
        let Some(tls) = &self.tls else { return Ok((Box::new(socket), false)) };
        self.delay().await;
        let mut config = tls.server.clone();
        if !lock(&self.state).is_http1_only {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        let secured = TlsAcceptor::from(Arc::new(config)).accept(socket).await?;
        let is_http2 = secured.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(secured), is_http2))
    }

    /// Records a request, and returns the fault of the oldest rule that claims it.
    fn admit(&self, request: Request) -> Option<(Fault, Trap)> {
        let mut state = lock(&self.state);
        state.rules.retain(|(_, trap)| !trap.is_released());
        let mut fault = None;
        for (rule, trap) in &mut state.rules {
            if rule.claim(&request) {
                fault = Some((rule.fault.clone(), trap.clone()));
                break;
            }
        }
        state.seen.0.push(request);
        fault
    }

    async fn handle(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        upstream: Arc<Upstream>,
    ) -> Result<Reply, Failure> {
        let (parts, body) = request.into_parts();
        let body = Full::new(body.collect().await?.to_bytes());
        let fault = self.admit(Request::new(&parts));
        self.delay().await;
        let forward = async {
            let reply = upstream.send(http::Request::from_parts(parts, body)).await?;
            Ok(reply.map(|body| body.map_err(Failure::from).boxed()))
        };
        let Some((fault, trap)) = fault else { return forward.await };
        match fault {
            Fault::Reply { status, headers, body } => {
                trap.record_hit();
                let mut reply = Response::builder().status(status);
                for (name, value) in headers {
                    reply = reply.header(name, value);
                }
                Ok(reply.body(Full::from(body).map_err(Failure::from).boxed())?)
            }
            Fault::EndlessReply => {
                trap.record_hit();
                Ok(Response::new(Endless.boxed()))
            }
            Fault::Hang => {
                trap.hold().await;
                forward.await
            }
            Fault::HangReply => {
                let reply = forward.await;
                trap.hold().await;
                reply
            }
            Fault::LoseReply => {
                forward.await?;
                trap.record_hit();
                Err("the reply is lost on purpose".into())
            }
            Fault::LagReply(lag) => {
                trap.record_hit();
                Ok(forward.await?.map(|body| Lagging::new(body, lag).boxed()))
            }
        }
    }
}
