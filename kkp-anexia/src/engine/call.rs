//! One request to the Engine, and whether it may be repeated.

use kkp_core::__private::error::redact;
use kkp_core::{Error, ErrorKind, Result};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::echo::without_script;
use super::ids::TaskId;
use super::replies::Task;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Always,
    /// Only after an answer that says that nothing was done.
    IfRefused,
    Never,
}

#[derive(Clone)]
pub(super) struct Call {
    pub(super) action: String,
    pub(super) method: Method,
    pub(super) segments: Vec<String>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) body: Option<Value>,
    pub(super) repeat: Repeat,
    pub(super) reads_reply: bool,
    /// The user data, in base64, that the Engine's answer might quote.
    pub(super) script: Option<String>,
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
            script: None,
        }
    }

    pub(super) fn write(self, method: Method, body: Option<Value>, repeat: Repeat) -> Self {
        let script = body.as_ref().and_then(|body| body["script"].as_str()).map(String::from);
        Self { method, body, repeat, script, ..self }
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
        let start: String = redact(text, [token.expose_secret()]).chars().take(400).collect();
        without_script(&start, self.script.as_deref())
    }
}
