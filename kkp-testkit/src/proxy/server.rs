//! The proxy itself: it accepts connections, applies the rules and forwards.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::Url;

use super::fault::{Fault, Rule, Trap};
use super::requests::{Request, Requests};
use crate::error::{Context, Error, Result};
use crate::servers::authority::ProxyTls;
use crate::servers::listener::Listener;
use crate::sync::lock;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Reply = Response<BoxBody<Bytes, Failure>>;
/// The connection to the server that belongs to one client connection, once it is open.
type Upstream = tokio::sync::Mutex<Option<SendRequest<Full<Bytes>>>>;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Default)]
struct State {
    latency: Duration,
    rules: Vec<(Rule, Trap)>,
    seen: Requests,
}

struct Shared {
    port: u16,
    tls: Option<ProxyTls>,
    state: Mutex<State>,
}

/// An HTTP/1.1 proxy on loopback that records requests, adds latency and injects faults.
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
        let shared = Arc::new(Shared { port, tls, state: Mutex::default() });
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

    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<(), Failure> {
        self.delay().await;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => {
                self.delay().await;
                Box::new(tls.acceptor.accept(socket).await?)
            }
            None => Box::new(socket),
        };
        let upstream = Upstream::default();
        let service = service_fn(|request| self.handle(request, &upstream));
        Ok(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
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

    async fn handle(&self, request: http::Request<Incoming>, upstream: &Upstream) -> Result<Reply, Failure> {
        let (parts, body) = request.into_parts();
        let body = Full::new(body.collect().await?.to_bytes());
        let fault = self.admit(Request::new(&parts));
        self.delay().await;
        let forward = self.forward(http::Request::from_parts(parts, body), upstream);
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
        }
    }

    async fn forward(
        &self,
        request: http::Request<Full<Bytes>>,
        upstream: &Upstream,
    ) -> Result<Reply, Failure> {
        let mut slot = upstream.lock().await;
        let mut open = slot.take();
        if let Some(sender) = &mut open
            && sender.ready().await.is_err()
        {
            open = None;
        }
        let sender = match open {
            Some(sender) => slot.insert(sender),
            None => slot.insert(self.connect().await?),
        };
        Ok(sender.send_request(request).await?.map(|body| body.map_err(Failure::from).boxed()))
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>, Failure> {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).await?;
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => Box::new(tls.connector.connect("localhost".try_into()?, socket).await?),
            None => Box::new(socket),
        };
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

/// A body of spaces that never ends.
struct Endless;

impl Body for Endless {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut std::task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        static SPACES: [u8; 8192] = [b' '; 8192];
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(&SPACES)))))
    }
}
