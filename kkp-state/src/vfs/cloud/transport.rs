//! HTTP for the buckets. It bounds replies, and keeps nothing of a refusal but its status and code.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::size;
use kkp_core::{Result, ensure_crypto_provider};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};

use super::odd_keys::{is_listing, without_odd_keys};
use crate::vfs::exchange::{EXCHANGE, Exchange, Refusal};
use crate::vfs::settings::Settings;

/// A page of a listing must fit, however low the limit on files is.
const SMALLEST_LIMIT: usize = 8 << 20;

#[derive(Clone, Debug)]
pub(super) struct Transport {
    /// For plain HTTP and for TLS. The second loads the trust store, so it is built only when needed.
    clients: std::sync::Arc<[OnceLock<reqwest::Client>; 2]>,
    reply_limit: usize,
    /// The authorities to trust in place of the system's.
    pub(super) authorities: Option<Vec<reqwest::Certificate>>,
    /// MinIO drops the connection after it has refused a write, without saying so. The next write on
    /// it would fail in a way that cannot be told from a lost reply.
    pub(super) closes_after_writes: bool,
    /// Whether every refusal of this store has an error code, as in the S3 family.
    pub(super) expects_codes: bool,
}

fn record(change: impl FnOnce(&mut Exchange)) {
    EXCHANGE.try_with(|exchange| change(&mut lock(exchange))).ok();
}

impl Transport {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        ensure_crypto_provider()?;
        Ok(Self {
            clients: std::sync::Arc::default(),
            reply_limit: settings.limits.size.max(SMALLEST_LIMIT),
            authorities: None,
            closes_after_writes: false,
            expects_codes: false,
        })
    }

    pub(super) async fn send(
        &self,
        request: http::Request<reqwest::Body>,
    ) -> reqwest::Result<reqwest::Response> {
        let is_tls = request.uri().scheme_str() == Some("https");
        let slot = &self.clients[usize::from(is_tls)];
        let client = if let Some(client) = slot.get() {
            client
        } else {
            let builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(10));
            let builder = builder
                .user_agent(concat!("kkp-state/", env!("CARGO_PKG_VERSION")))
                .no_gzip()
                .no_brotli()
                .no_zstd()
                .no_deflate();
            let builder = match &self.authorities {
                // Plain HTTP is for what is near: an emulator, a store in the cluster, a metadata service.
                _ if !is_tls => builder.tls_certs_only([]).no_proxy(),
                Some(authorities) => builder.tls_certs_only(authorities.clone()),
                None => builder,
            };
            let client = builder.build()?;
            slot.get_or_init(|| client)
        };
        client.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)
    }
}

impl Transport {
    /// For requests that do not go through `object_store`: repeats one that the store throttles or fails.
    #[cfg(feature = "s3")]
    pub(super) async fn call_patiently(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        let started = tokio::time::Instant::now();
        loop {
            let reply = self.call(request.clone()).await?;
            let is_busy = reply.status().is_server_error() || reply.status() == StatusCode::TOO_MANY_REQUESTS;
            if !is_busy || started.elapsed() > super::common::PATIENCE {
                return Ok(reply);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (mut head, body) = request.into_parts();
        if self.closes_after_writes && head.method == http::Method::PUT {
            head.headers.insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
        }
        let body = body.collect().await?.to_bytes();
        let is_head = head.method == http::Method::HEAD;
        let is_listing = is_listing(&head.uri);
        let response = self.send(http::Request::from_parts(head, body.into())).await.map_err(|cause| {
            let deepest =
                std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source()).last();
            record(|exchange| {
                exchange.connection_error = deepest.map(ToString::to_string);
                exchange.unclear |= !cause.is_connect();
            });
            HttpError::new(
                if cause.is_connect() { HttpErrorKind::Connect } else { HttpErrorKind::Request },
                cause,
            )
        })?;
        let (mut head, body) = Response::<reqwest::Body>::from(response).into_parts();
        if head.status.is_success() {
            record(|exchange| {
                exchange.refusal = None;
                exchange.connection_error = None;
            });
            let limit = self.reply_limit;
            let bounded =
                Limited::new(body, limit).map_err(move |cause| match cause.downcast::<reqwest::Error>() {
                    Ok(cause) => HttpError::new(HttpErrorKind::Interrupted, cause.without_url()),
                    Err(_) => HttpError::new(HttpErrorKind::Decode, size::too_large(limit)),
                });
            let body = HttpResponseBody::new(bounded);
            if !is_listing {
                return Ok(Response::from_parts(head, body));
            }
            let page = String::from_utf8_lossy(&body.bytes().await?).into_owned();
            let mut odd_keys = Vec::new();
            let page = without_odd_keys(page, &mut odd_keys);
            record(|exchange| exchange.odd_keys.extend(odd_keys));
            return Ok(Response::from_parts(head, page.into()));
        }
        let body = Limited::new(body, 1 << 16)
            .collect()
            .await
            .map(|body| String::from_utf8_lossy(&body.to_bytes()).into_owned())
            .unwrap_or_default();
        let status = head.status;
        let code = error_code(&body);
        let is_throttled = code == "SlowDown";
        let is_code_due = self.expects_codes && !is_head;
        let code = (is_code_due || !code.is_empty()).then_some(code);
        record(|exchange| {
            exchange.refusal = Some(Refusal { status: status.as_u16(), code });
            exchange.connection_error = None;
            exchange.unclear |=
                status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED && !is_throttled;
        });
        if status == StatusCode::NOT_IMPLEMENTED {
            // `object_store` would retry it.
            head.status = StatusCode::BAD_REQUEST;
        }
        Ok(Response::from_parts(head, Vec::new().into()))
    }
}

/// The `<Code>` of an XML error reply, or nothing.
fn error_code(body: &str) -> String {
    let Some((_, rest)) = body.split_once("<Code>") else { return String::new() };
    rest.chars().take_while(char::is_ascii_alphanumeric).take(64).collect()
}
