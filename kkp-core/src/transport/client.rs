//! Assembles kube's client from the parts of the transport.

use std::sync::Arc;

use http::HeaderValue;
use http::header::{AUTHORIZATION, USER_AGENT};
use k8s_openapi::jiff::Timestamp;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use super::credentials::{Credentials, TokenFile, id_token_expiry};
use super::dial::Dialer;
use super::message::{OnlyConnect, OtherToken, Reply, Request};
use super::pool::Pool;
use super::reply;
use crate::deadline::{DEFAULT_TIMEOUT, within};
use crate::error::{Error, ErrorKind, Result};
use crate::kubeconfig::Connection;

/// The server also takes the part before the slash as the name of the field manager.
const AGENT: HeaderValue = HeaderValue::from_static(concat!("kkp-sdk/", env!("CARGO_PKG_VERSION")));

impl Connection {
    /// A client for the server. This makes no request, but runs the kubeconfig's plug-in if it has one.
    ///
    /// It speaks HTTP/2 where it can, and replaces a dead connection within 20 seconds. It repeats no
    /// request that a server may have seen: errors say when to.
    ///
    /// A plug-in that is missing or fails is [`Denied`](ErrorKind::Denied), and a key that the crypto
    /// provider cannot use is [`Unsupported`](ErrorKind::Unsupported).
    pub async fn client(&self) -> Result<Client> {
        let config = self.config().await?;
        let connection = self.clone();
        // Running a plug-in and loading the system's authorities both block.
        let task = tokio::task::spawn_blocking(move || assemble(&connection, &config));
        let built = match within(DEFAULT_TIMEOUT, task).await {
            Ok(Ok(built)) => built,
            // kube panics on a token that is not fit for a header. The kubeconfig's own was checked at load.
            Ok(Err(ended)) if ended.is_panic() => Err(Error::new(
                ErrorKind::Denied,
                "the credential plug-in gave a token with a line break inside",
            )),
            Ok(Err(_)) => Err(Error::new(ErrorKind::Unavailable, "the runtime is shutting down")),
            Err(late) => Err(late),
        };
        built.map_err(|error| error.with_context("cannot build a client from the kubeconfig"))
    }
}

/// Lets the handshake run while the caller does something else. This neither waits for it nor makes a request.
///
/// `client` must come from [`Connection::client`].
pub async fn start_connecting(client: &Client) {
    let mut request = http::Request::new(Body::empty());
    request.extensions_mut().insert(OnlyConnect);
    // The first real request meets the same failure, and reports it.
    let _ = within(DEFAULT_TIMEOUT, Box::pin(client.send(request))).await;
}

fn assemble(connection: &Connection, config: &Config) -> Result<Client> {
    let credentials = Credentials::obtain(config)?;
    let valid_until = credentials.valid_until();
    let dialer = Dialer::new(connection, credentials.from_plugin)?;
    let transport = Arc::new(Transport {
        pool: Pool::new(dialer, connection.idle_connections.clone()),
        token_file: credentials.token_file,
        id_token_expiry: id_token_expiry(&connection.user),
        reply_limit: connection.reply_limit,
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(credentials.layer)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| transport.clone().send(request));
    Ok(Client::new(service, &config.default_namespace).with_valid_until(valid_until))
}

struct Transport {
    pool: Arc<Pool>,
    token_file: Option<TokenFile>,
    id_token_expiry: Option<Timestamp>,
    reply_limit: usize,
}

impl Transport {
    async fn send(self: Arc<Self>, request: http::Request<Body>) -> Result<Reply, BoxError> {
        let (mut head, body) = request.into_parts();
        if head.extensions.get::<OnlyConnect>().is_some() {
            self.pool.dial_ahead();
            return Ok(Reply::default());
        }
        head.headers.entry(USER_AGENT).or_insert(AGENT);
        if let Some(file) = &self.token_file {
            head.headers.insert(AUTHORIZATION, file.authorization());
        }
        if let Some(OtherToken(authorization)) = head.extensions.remove() {
            let impersonation = head.headers.keys().filter(|name| name.as_str().starts_with("impersonate-"));
            for name in impersonation.cloned().collect::<Vec<_>>() {
                head.headers.remove(name);
            }
            head.headers.insert(AUTHORIZATION, authorization);
        }
        tracing::debug!(method = %head.method, url = %head.uri, "requesting");
        let reply = self.pool.send(Request::from_parts(head, body.collect_bytes().await?)).await?;
        reply::annotated(reply::limited(reply, self.reply_limit), self.id_token_expiry).await
    }
}
