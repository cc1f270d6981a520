//! Opens a connection to the server: TCP, through the proxy if there is one, and then TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, TryFutureExt};
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::{AlertDescription, ClientConfig};
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::{BoxError, ServiceExt, service_fn};

use super::message::Request;
use super::tls::{ClientCertificate, client_config};
use crate::deadline::{DEFAULT_TIMEOUT, within};
use crate::error::Result;
use crate::kubeconfig::Connection;
use crate::kubeconfig::proxy::{Proxy, ProxyProtocol, port_of};
use crate::kubeconfig::tls::TlsSettings;
use crate::syntax::certificate::USE_AWS_LC;

/// The kernel probes a quiet connection after this long, and gives up after three tries. HTTP/1.1 has no other probe.
const TCP_PROBE_AFTER: Duration = Duration::from_secs(9);
const TCP_PROBE_INTERVAL: Duration = Duration::from_secs(3);
const TCP_PROBES: u32 = 3;

pub(super) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}
pub(super) type Socket = Box<dyn Io>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Http1,
    Http2,
}

pub(super) struct Dialer {
    server: Uri,
    proxy: Option<Proxy>,
    names: TlsSettings,
    /// `None` if neither the server nor the proxy uses TLS.
    tls: Option<ClientConfig>,
}

impl Dialer {
    pub(super) fn new(connection: &Connection, from_plugin: Option<ClientCertificate>) -> Result<Self> {
        let mut dialer = Self {
            server: connection.url.clone(),
            proxy: connection.proxy.clone(),
            names: connection.tls.clone(),
            tls: None,
        };
        if dialer.is_secure()
            || dialer.proxy.as_ref().is_some_and(|proxy| proxy.protocol == ProxyProtocol::Https)
        {
            dialer.tls = Some(client_config(connection, from_plugin)?);
        }
        Ok(dialer)
    }

    /// Without TLS there is no HTTP/2.
    pub(super) fn is_secure(&self) -> bool {
        self.server.scheme_str() == Some("https")
    }

    /// Offers the protocols up to `best`, and tells which the server chose.
    pub(super) async fn dial(&self, best: Protocol) -> Result<(Socket, Protocol), BoxError> {
        let dial = async {
            let socket = self.reach_server().await?;
            if !self.is_secure() {
                return Ok((socket, Protocol::Http1));
            }
            let secured = self.handshake(socket, &self.server, best).await?;
            let is_http2 = secured.get_ref().1.alpn_protocol() == Some(b"h2");
            Ok((Box::new(secured) as Socket, if is_http2 { Protocol::Http2 } else { Protocol::Http1 }))
        };
        within(DEFAULT_TIMEOUT, Box::pin(dial)).await?
    }

    /// The HTTP proxy that takes the requests for a plain server itself, with no tunnel.
    fn forwarding_proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|proxy| !self.is_secure() && proxy.protocol != ProxyProtocol::Socks5)
    }

    /// Puts the server's name where HTTP/1.1 has it.
    pub(super) fn address_http1(&self, request: &mut Request) {
        if let Some(host) = self.server.authority().and_then(|host| host.as_str().parse().ok()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        if let Some(proxy) = self.forwarding_proxy() {
            request.headers_mut().extend(authorization(proxy).map(|value| (PROXY_AUTHORIZATION, value)));
        } else if let Some(path) = request.uri().path_and_query().cloned() {
            *request.uri_mut() = path.into();
        }
    }

    async fn reach_server(&self) -> Result<Socket, BoxError> {
        let Some(proxy) = &self.proxy else { return tcp(&self.server).await };
        let through_proxy = async {
            let socket = self.reach_proxy(proxy).await?;
            if self.forwarding_proxy().is_some() {
                return Ok(socket);
            }
            let target =
                format!("https://{}:{}", self.server.host().unwrap_or_default(), port_of(&self.server));
            tunnel(socket, proxy, target.parse()?).await
        };
        through_proxy.await.map_err(|cause| {
            Failure { step: format!("cannot get through the proxy {}", proxy.url), cause }.into()
        })
    }

    async fn reach_proxy(&self, proxy: &Proxy) -> Result<Socket, BoxError> {
        let socket = tcp(&proxy.url).await?;
        if proxy.protocol != ProxyProtocol::Https {
            return Ok(socket);
        }
        // As in client-go, the proxy is held to the same authorities as the server.
        Ok(Box::new(self.handshake(socket, &proxy.url, Protocol::Http1).await?))
    }

    async fn handshake(
        &self,
        socket: Socket,
        peer: &Uri,
        best: Protocol,
    ) -> Result<TlsStream<Socket>, BoxError> {
        let mut config = self.tls.clone().ok_or("TLS is not configured")?;
        config.alpn_protocols = match best {
            Protocol::Http2 => vec![b"h2".into(), b"http/1.1".into()],
            Protocol::Http1 => vec![b"http/1.1".into()],
        };
        let name = self.names.name_for(peer).ok_or("the host's name is not fit for TLS")?;
        TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(|cause| {
            let alert = rustls::Error::AlertReceived(AlertDescription::HandshakeFailure);
            let step = if cause.get_ref().and_then(|inner| inner.downcast_ref()) == Some(&alert) {
                format!("the server refused the TLS handshake; if its key is one that `ring` lacks, such as P-521, {USE_AWS_LC}")
            } else {
                "the TLS handshake failed".into()
            };
            Failure { step, cause: cause.into() }.into()
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{step}")]
struct Failure {
    step: String,
    #[source]
    cause: BoxError,
}

async fn tcp(peer: &Uri) -> Result<Socket, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_PROBE_AFTER));
    connector.set_keepalive_interval(Some(TCP_PROBE_INTERVAL));
    connector.set_keepalive_retries(Some(TCP_PROBES));
    // No probes go out while sent data awaits its acknowledgement.
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(TCP_PROBE_AFTER + TCP_PROBE_INTERVAL * TCP_PROBES));
    Ok(Box::new(connector.oneshot(peer.clone()).await?.into_inner()))
}

/// Asks the proxy at the other end of the socket to connect it to `target`.
fn tunnel(socket: Socket, proxy: &Proxy, target: Uri) -> BoxFuture<'static, Result<Socket, BoxError>> {
    let mut socket = Some(TokioIo::new(socket));
    let connected = service_fn(move |_: Uri| {
        ready(socket.take().ok_or_else(|| io::Error::other("the connection is in use")))
    });
    if proxy.protocol == ProxyProtocol::Socks5 {
        let mut socks = SocksV5::new(proxy.url.clone(), connected);
        if let Some(login) = &proxy.login {
            socks = socks.with_auth(login.user.clone(), login.password.expose_secret().into());
        }
        return socks.oneshot(target).map_ok(TokioIo::into_inner).err_into().boxed();
    }
    let mut tunnel = Tunnel::new(proxy.url.clone(), connected);
    if let Some(value) = authorization(proxy) {
        tunnel = tunnel.with_auth(value);
    }
    tunnel.oneshot(target).map_ok(TokioIo::into_inner).err_into().boxed()
}

fn authorization(proxy: &Proxy) -> Option<HeaderValue> {
    let login = proxy.login.as_ref()?;
    let encoded = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password.expose_secret()));
    let mut value = HeaderValue::from_str(&format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}
