//! HTTP for the Engine: URLs, deadlines, repeats, the size limit, and errors that show no secret.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use kkp_core::__private::api::within;
use kkp_core::__private::error::redact;
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Recovery, Result, ensure_crypto_provider};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Method, Response, redirect, retry};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Host, Url};

use super::{EngineConfig, Task, TaskId};

const LIVE_ENGINE: &str = "https://engine.anexia-it.com";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Always,
    /// Only after an answer that says that nothing was done.
    IfRefused,
    Never,
}

#[derive(Clone)]
pub(super) struct Call {
    action: String,
    method: Method,
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    repeat: Repeat,
    reads_reply: bool,
}

impl Call {
    pub(super) fn get(action: impl Into<String>, prefix: &str, segments: &[&str]) -> Self {
        let segments = prefix.split('/').chain(segments.iter().copied()).map(String::from).collect();
        Self {
            action: action.into(),
            method: Method::GET,
            segments,
            query: Vec::new(),
            body: None,
            repeat: Repeat::Always,
            reads_reply: true,
        }
    }

    pub(super) fn write(self, method: Method, body: Option<Value>, repeat: Repeat) -> Self {
        Self { method, body, repeat, ..self }
    }

    pub(super) fn ignoring_reply(self) -> Self {
        Self { reads_reply: false, ..self }
    }

    /// An empty value is left out, since the Engine refuses some.
    pub(super) fn query(mut self, name: &'static str, value: &str) -> Self {
        self.query.extend((!value.is_empty()).then(|| (name, value.into())));
        self
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, reply: Value) -> Result<T> {
        serde_json::from_value(reply).map_err(|_| self.unclear("the Engine's reply has an unexpected shape"))
    }

    pub(super) fn task_in(&self, reply: Task) -> Result<TaskId> {
        Some(reply.id)
            .filter(|id| !id.is_empty())
            .ok_or_else(|| self.unclear("the Engine's reply names no task"))
    }

    fn unclear(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Unavailable, format!("cannot {}: {cause}", self.action))
    }

    /// The Engine's text without the token and user data, which it might echo.
    pub(super) fn discreet(&self, text: &str, token: &SecretString) -> String {
        let script = self.body.as_ref().and_then(|body| body["script"].as_str());
        let secrets = [Some(token.expose_secret()), script].into_iter().flatten();
        redact(text, secrets).chars().take(400).collect()
    }
}

/// Whether an error proves that the Engine did nothing. After any other, it may have acted.
pub(crate) fn was_refused(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<reqwest::Error>());
    match error.http_status() {
        Some(status) => (400..500).contains(&status) && ![408, 499].contains(&status),
        None => error.kind() == ErrorKind::Invalid || cause.is_some_and(reqwest::Error::is_connect),
    }
}

pub(crate) fn drop_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(drop_nulls).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, drop_nulls(value)))
            .collect(),
        other => other,
    }
}

pub(super) fn checked_token(token: &SecretString) -> Result<SecretString> {
    match token.expose_secret().trim_start_matches('\u{feff}').trim() {
        "" => Err(Error::invalid("the Anexia token is empty")),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => {
            Err(Error::invalid("the Anexia token has a space, a line break or a non-ASCII character inside"))
        }
    }
}

pub(crate) struct Transport {
    http: reqwest::Client,
    pub(super) base: Url,
    config: EngineConfig,
    pub(super) reserving: tokio::sync::Mutex<()>,
}

impl Transport {
    pub(crate) fn new(config: EngineConfig) -> Result<Self> {
        ensure_crypto_provider()?;
        let is_plain = |url: &Url| {
            url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
                && url.fragment().is_none()
        };
        let base = config.base_url.clone().or_else(|| LIVE_ENGINE.parse().ok());
        let base = base.filter(|url| ["http", "https"].contains(&url.scheme()) && is_plain(url));
        let base = base.ok_or_else(|| {
            Error::invalid("the Engine's URL must be http or https, without a user, query or fragment")
        })?;
        let mut builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .user_agent(concat!("kkp-anexia/", env!("CARGO_PKG_VERSION")));
        if base.scheme() == "http" {
            // It needs no trust store, which is slow to load and may be missing.
            builder = builder.tls_certs_only([]);
        }
        let is_loopback = match base.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            other => other == Some(Host::Domain("localhost")),
        };
        let http = if is_loopback { builder.no_proxy() } else { builder }.build();
        let http = http.map_err(|cause| {
            Error::new(ErrorKind::Unsupported, "cannot build an HTTP client").with_source(cause)
        })?;
        Ok(Self { http, base, config, reserving: tokio::sync::Mutex::default() })
    }

    pub(super) async fn send(&self, call: &Call, token: &SecretString) -> Result<Value> {
        let ((mut pause, longest), mut retries) = (self.config.backoff, 0..self.config.retries);
        loop {
            let error = match within(self.config.timeout, self.attempt(call, token)).await.flatten() {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let is_safe =
                call.repeat == Repeat::Always || (call.repeat == Repeat::IfRefused && was_refused(&error));
            match error.recovery() {
                Recovery::Retry { after } if is_safe && retries.next().is_some() => {
                    let jitter = (pause / 1000).saturating_mul(getrandom::u32().unwrap_or_default() % 250);
                    tokio::time::sleep(after.unwrap_or(pause.saturating_add(jitter)).min(longest)).await;
                    pause = pause.saturating_mul(2);
                }
                _ => return Err(error.with_context(format_args!("cannot {}", call.action))),
            }
        }
    }

    fn url(&self, call: &Call) -> Result<Url> {
        // A URL library drops or resolves these, which would address something else.
        if call
            .segments
            .iter()
            .any(|segment| ["", ".", ".."].contains(&segment.as_str()) || segment.contains(char::is_control))
        {
            return Err(Error::invalid(
                "an identifier is empty, a dot, or has a control character such as a line break",
            ));
        }
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| Error::invalid("the Engine's URL has no path"))?
            .pop_if_empty()
            .extend(&call.segments);
        if !call.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&call.query);
        }
        Ok(url)
    }

    async fn attempt(&self, call: &Call, token: &SecretString) -> Result<Value> {
        let mut authorization = HeaderValue::from_str(&format!("Token {}", token.expose_secret()))
            .map_err(|_| Error::invalid("the Anexia token is not fit for a header"))?;
        authorization.set_sensitive(true);
        let mut request =
            self.http.request(call.method.clone(), self.url(call)?).header(AUTHORIZATION, authorization);
        request = request.header(ACCEPT, "application/json").header(CONTENT_TYPE, "application/json");
        if let Some(body) = &call.body {
            request = request.body(body.to_string());
        }
        let response = request.send().await.map_err(broken)?;
        let (status, asked) = (response.status(), retry_after(&response));
        let body = self.read(response).await;
        if status.is_success() {
            let not_json = |_| {
                Error::new(
                    ErrorKind::Unavailable,
                    format!("the Engine's reply is not JSON (HTTP {})", status.as_u16()),
                )
            };
            return if call.reads_reply {
                serde_json::from_slice(&body?).map(drop_nulls).map_err(not_json)
            } else {
                Ok(Value::Null)
            };
        }
        let reply: Value = body.ok().and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let faults = reply["error"]["validation"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(field, fault)| format!("{field}: {fault}"));
        let said: Vec<_> =
            reply["error"]["message"].as_str().map(String::from).into_iter().chain(faults).collect();
        let mut said =
            Vec::from_iter(Some(call.discreet(&said.join("; "), token)).filter(|text| !text.is_empty()));
        match status.as_u16() {
            401 | 403 => said.push("check the Anexia token".into()),
            300..=399 => said.push("redirects are not followed; check the Engine's URL".into()),
            _ if said.is_empty() => said.push("its reply gives no reason".into()),
            _ => {}
        }
        let message = format!("the Engine answered HTTP {status}: {}", said.join("; "));
        let mut error = Error::from_http_status(status.as_u16(), message);
        if status == 409 {
            // It means "not ready yet" here.
            error = error.with_kind(ErrorKind::Unavailable);
        }
        Err(match asked {
            Some(delay) => error.with_retry_after(delay.min(self.config.backoff.1)),
            None => error,
        })
    }

    async fn read(&self, mut response: Response) -> Result<Vec<u8>> {
        let check = |size| {
            size::check_size(size, self.config.reply_limit).map_err(|error| {
                error.with_kind(ErrorKind::Failed).with_context("the Engine's reply is refused")
            })
        };
        check(response.content_length().unwrap_or_default().try_into().unwrap_or(usize::MAX))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            check(body.len() + chunk.len())?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

fn broken(cause: reqwest::Error) -> Error {
    Error::new(ErrorKind::Unavailable, "the connection to the Engine failed").with_source(cause.without_url())
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until =
        || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}
