//! The connection to the server that belongs to one connection of a client, and speaks the same protocol.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, Version};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// It connects at the first request, and again once the server has closed the connection.
pub(super) struct Upstream {
    port: u16,
    tls: Option<ClientConfig>,
    http1: Mutex<Option<http1::SendRequest<Full<Bytes>>>>,
    http2: Mutex<Option<http2::SendRequest<Full<Bytes>>>>,
}

impl Upstream {
    pub(super) fn new(port: u16, tls: Option<ClientConfig>) -> Self {
        Self { port, tls, http1: Mutex::default(), http2: Mutex::default() }
    }

    pub(super) async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, Failure> {
        if request.version() == Version::HTTP_2 {
            return Ok(self.http2_sender().await?.send_request(request).await?);
        }
        let mut slot = self.http1.lock().await;
        if let Some(sender) = slot.as_mut()
            && sender.ready().await.is_ok()
        {
            return Ok(sender.send_request(request).await?);
        }
        let (sender, connection) = http1::handshake(self.connect("http/1.1").await?).await?;
        tokio::spawn(connection);
        Ok(slot.insert(sender).send_request(request).await?)
    }

    async fn http2_sender(&self) -> Result<http2::SendRequest<Full<Bytes>>, Failure> {
        let mut slot = self.http2.lock().await;
        if let Some(sender) = slot.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let (sender, connection) = http2::handshake(TokioExecutor::new(), self.connect("h2").await?).await?;
        tokio::spawn(connection);
        Ok(slot.insert(sender).clone())
    }

    async fn connect(&self, protocol: &str) -> Result<TokioIo<Box<dyn Stream>>, Failure> {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(mut tls) = self.tls.clone() else { return Ok(TokioIo::new(Box::new(socket))) };
        tls.alpn_protocols = vec![protocol.into()];
        let secured = TlsConnector::from(Arc::new(tls)).connect("localhost".try_into()?, socket).await?;
        Ok(TokioIo::new(Box::new(secured)))
    }
}
