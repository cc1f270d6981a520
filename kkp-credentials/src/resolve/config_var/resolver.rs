//! Follows a setting's reference, and falls back to its value or the environment.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kkp_core::__private::syntax::duration;
use kkp_core::{Environment, Error, ErrorKind, Result};
use secrecy::{ExposeSecret, SecretString};

use super::setting::{ConfigVar, ConfigVarBool, ConfigVarString, KeyRef};
use crate::source::secret_source::{SecretSource, WithDeadline, secret_not_found};

/// Resolves settings. Their references may point into any namespace that the source can read.
///
/// A complete reference that cannot be followed is an error: it never falls back to another source,
/// which could be the process's own credentials. A missing object is `NotFound`; a missing key or a
/// malformed value is `Invalid`. The [module's page](crate::config_var) has an example.
#[derive(Clone)]
pub struct ConfigVarResolver {
    source: Arc<dyn SecretSource>,
    environment: Environment,
}

impl ConfigVarResolver {
    /// A resolver that sees no environment variables.
    pub fn new(source: impl SecretSource + 'static) -> Self {
        Self { source: Arc::new(WithDeadline(source)), environment: Environment::default() }
    }

    /// A resolver that sees the process's environment variables, as machine-controller does.
    pub fn from_env(source: impl SecretSource + 'static) -> Self {
        Self::new(source).with_environment(Environment::process())
    }

    /// Sets the variables to fall back to.
    #[must_use]
    pub fn with_environment(mut self, environment: Environment) -> Self {
        self.environment = environment;
        self
    }

    /// The text, untrimmed. It is empty if nothing is configured.
    pub async fn string(&self, var: &ConfigVarString) -> Result<SecretString> {
        Ok(self.referenced(var).await?.unwrap_or_else(|| var.value.clone()))
    }

    /// The text or, if that is empty, the environment variable's.
    pub async fn string_or_env(&self, var: &ConfigVarString, variable: &str) -> Result<SecretString> {
        let text = self.string(var).await?;
        Ok(if text.expose_secret().is_empty() {
            self.environment.get(variable).unwrap_or_default().into()
        } else {
            text
        })
    }

    /// The boolean, or `None` if nothing is configured.
    pub async fn boolean(&self, var: &ConfigVarBool) -> Result<Option<bool>> {
        match self.referenced(var).await? {
            Some(text) => parse_bool(text.expose_secret(), "the referenced value").map(Some),
            None => Ok(var.value),
        }
    }

    /// The boolean, else the environment variable's, else false.
    pub async fn boolean_or_env(&self, var: &ConfigVarBool, variable: &str) -> Result<bool> {
        if let Some(value) = self.boolean(var).await? {
            return Ok(value);
        }
        self.environment.get(variable).map_or(Ok(false), |text| parse_bool(text, variable))
    }

    /// A duration in Go's syntax (`1h30m`). An empty, zero or negative one gives `default`.
    pub async fn duration(&self, var: &ConfigVarString, default: Duration) -> Result<Duration> {
        duration::parse_or(self.string(var).await?.expose_secret(), default)
            .ok_or_else(|| Error::invalid("the value is not a duration such as 90s or 1h30m"))
    }

    /// The value behind the setting's reference, or `None` if it has no complete one.
    async fn referenced<T: Sync>(&self, var: &ConfigVar<T>) -> Result<Option<SecretString>> {
        if let Some(to) = &var.secret_key_ref
            && to.is_complete()
        {
            return self.read_secret_key(to).await.map(Some);
        }
        if let Some(to) = &var.config_map_key_ref
            && to.is_complete()
        {
            return self.read_config_map_key(to).await.map(Some);
        }
        Ok(None)
    }

    async fn read_secret_key(&self, to: &KeyRef) -> Result<SecretString> {
        let Some(secret) = self.source.secret(&to.namespace, &to.name).await? else {
            return Err(secret_not_found(&to.namespace, &to.name));
        };
        secret.text(&to.key)?.map(SecretString::from).ok_or_else(|| missing_key("Secret", to))
    }

    async fn read_config_map_key(&self, to: &KeyRef) -> Result<SecretString> {
        let Some(mut data) = self.source.config_map(&to.namespace, &to.name).await? else {
            let message = format!("ConfigMap {}/{} does not exist", to.namespace, to.name);
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        data.remove(&to.key).map(SecretString::from).ok_or_else(|| missing_key("ConfigMap", to))
    }
}

fn missing_key(kind: &str, to: &KeyRef) -> Error {
    Error::invalid(format!("{kind} {}/{} has no key {:?}", to.namespace, to.name, to.key))
}

/// Untrimmed, as in Go, so that both programs accept the same objects.
fn parse_bool(text: &str, what: &str) -> Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(Error::invalid(format!(
            "{what} must be true or false, with no space or line break around it"
        ))),
    }
}

impl<S: SecretSource + 'static> From<S> for ConfigVarResolver {
    fn from(source: S) -> Self {
        Self::new(source)
    }
}

impl fmt::Debug for ConfigVarResolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigVarResolver").finish_non_exhaustive()
    }
}
