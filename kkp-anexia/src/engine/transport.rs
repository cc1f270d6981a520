//! HTTP for the Engine: URLs, deadlines, repeats, the size limit, and errors that show no secret.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use kkp_core::__private::api::within;
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Recovery, Result};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Request, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::call::{Call, Repeat};
use super::config::EngineConfig;
use super::echo::Scripts;
use super::system::{RealSystem, System, broken};
use super::turns::Turns;

/// An Engine that asks for a longer pause is more likely broken than busy.
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
const LIVE_ENGINE: &str = "https://engine.anexia-it.com";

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
    pub(crate) system: Arc<dyn System>,
    pub(super) base: Url,
    config: EngineConfig,
    pub(super) turns: Turns,
    pub(super) scripts: Scripts,
}

impl Transport {
    pub(crate) fn new(config: EngineConfig) -> Result<Self> {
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
        let system: Arc<dyn System> = match &config.system {
            Some(given) => given.clone(),
            None => Arc::new(RealSystem::new(&base)?),
        };
        Ok(Self { system, base, config, turns: Turns::default(), scripts: Scripts::default() })
    }

    pub(super) async fn send(&self, call: &Call, token: &SecretString) -> Result<Value> {
        self.repeat(call, token)
            .await
            .map_err(|error| error.with_context(format_args!("cannot {}", call.action)))
    }

    async fn repeat(&self, call: &Call, token: &SecretString) -> Result<Value> {
        let mut failures = 0;
        loop {
            self.sit_out_pause(token).await?;
            let error = match within(self.config.timeout, self.attempt(call, token)).await.flatten() {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Recovery::Retry { after } = error.recovery() else { return Err(error) };
            let own_pause =
                self.config.backoff.delay_given(failures, self.system.random().unwrap_or_default());
            let pause = after.unwrap_or(own_pause);
            if after.is_some() || error.http_status() == Some(429) {
                self.turns.pause(token, pause);
            }
            if !may_repeat(call.repeat, &error)
                || failures >= self.config.retries
                || pause > self.config.backoff.longest()
            {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            failures += 1;
        }
    }

    /// Waits while the Engine wants no call with this token. A long pause is the caller's to wait for.
    pub(super) async fn sit_out_pause(&self, token: &SecretString) -> Result<()> {
        let left = self.turns.pause_left(token);
        if left > self.config.backoff.longest() {
            return Err(
                Error::from_http_status(429, "the Engine has asked for a pause").with_retry_after(left)
            );
        }
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        Ok(())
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

    fn request(&self, call: &Call, token: &SecretString) -> Result<Request> {
        let mut authorization = HeaderValue::from_str(&format!("Token {}", token.expose_secret()))
            .map_err(|_| Error::invalid("the Anexia token is not fit for a header"))?;
        authorization.set_sensitive(true);
        let json = HeaderValue::from_static("application/json");
        let mut request = Request::new(call.method.clone(), self.url(call)?);
        request.headers_mut().extend([
            (AUTHORIZATION, authorization),
            (ACCEPT, json.clone()),
            (CONTENT_TYPE, json),
        ]);
        *request.body_mut() = call.body.as_ref().map(|body| body.to_string().into());
        Ok(request)
    }

    async fn attempt(&self, call: &Call, token: &SecretString) -> Result<Value> {
        let response = self.system.send(self.request(call, token)?).await?;
        let status = response.status();
        let asked_delay = retry_after(&response, self.system.now());
        let body = self.read(response).await;
        if !status.is_success() {
            let reasons = reasons_in(&body.unwrap_or_default());
            let error = refusal(status, &call.discreet(&reasons, token));
            return Err(match asked_delay {
                Some(delay) => error.with_retry_after(delay.min(LONGEST_PAUSE)),
                None => error,
            });
        }
        if !call.reads_reply {
            return Ok(Value::Null);
        }
        let not_json = format!("the Engine's reply is not JSON (HTTP {})", status.as_u16());
        serde_json::from_slice(&body?)
            .map(drop_nulls)
            .map_err(|_| Error::new(ErrorKind::Unavailable, not_json))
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

fn may_repeat(repeat: Repeat, error: &Error) -> bool {
    match repeat {
        Repeat::Always => true,
        Repeat::IfRefused => was_refused(error),
        Repeat::Never => false,
    }
}

fn retry_after(response: &Response, now: Timestamp) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).try_into().ok()
}

/// What an error reply says, which may be nothing.
fn reasons_in(body: &[u8]) -> String {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let mut reasons = Vec::from_iter(reply["error"]["message"].as_str().map(String::from));
    for (field, fault) in reply["error"]["validation"].as_object().into_iter().flatten() {
        reasons.push(format!("{field}: {fault}"));
    }
    reasons.join("; ")
}

fn refusal(status: StatusCode, reasons: &str) -> Error {
    let advice = match status.as_u16() {
        401 | 403 => "check the Anexia token",
        300..=399 => "redirects are not followed; check the Engine's URL",
        _ if reasons.is_empty() => "its reply gives no reason",
        _ => "",
    };
    let parts: Vec<_> = [reasons, advice].into_iter().filter(|part| !part.is_empty()).collect();
    let error = Error::from_http_status(
        status.as_u16(),
        format!("the Engine answered HTTP {status}: {}", parts.join("; ")),
    );
    // It means "not ready yet" here.
    if status == StatusCode::CONFLICT { error.with_kind(ErrorKind::Unavailable) } else { error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_refusal_proves_that_the_engine_did_nothing() {
        for (status, is_refused) in
            [(400, true), (409, true), (429, true), (408, false), (499, false), (500, false), (302, false)]
        {
            assert_eq!(
                was_refused(&refusal(StatusCode::from_u16(status).unwrap(), "")),
                is_refused,
                "{status}"
            );
        }
    }
}
