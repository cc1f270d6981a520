//! machine-controller's settings that are a value, or a reference to a Secret or `ConfigMap`.
//!
//! ```
//! use kkp_credentials::config_var::{ConfigVarResolver, ConfigVarString, KeyRef};
//! use kkp_credentials::{MemorySecrets, secrecy::ExposeSecret};
//!
//! # #[tokio::main] async fn main() -> kkp_credentials::Result<()> {
//! let secrets = MemorySecrets::new();
//! secrets.insert("kube-system", "anexia", [("token", "s3cret")]);
//! let token = ConfigVarString::from_secret(KeyRef::new("kube-system", "anexia", "token"));
//! assert_eq!(ConfigVarResolver::new(secrets).string(&token).await?.expose_secret(), "s3cret");
//! # Ok(()) }
//! ```

mod wire;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kkp_core::__private::syntax::duration;
use kkp_core::{Environment, Error, ErrorKind, Result};
use secrecy::{ExposeSecret, SecretString};

use crate::SecretSource;
use crate::source::no_secret;

/// One key of a Secret or `ConfigMap`. It counts only if all three parts are set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyRef {
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The key in its `data`.
    pub key: String,
}

impl KeyRef {
    /// A complete reference.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>, key: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), key: key.into() }
    }

    fn is_complete(&self) -> bool {
        ![&self.namespace, &self.name, &self.key].iter().any(|part| part.is_empty())
    }
}

/// A setting: the first of a Secret's key, a `ConfigMap`'s key and a value.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfigVar<T> {
    /// The inline value.
    pub value: T,
    /// A key of a Secret.
    pub secret_key_ref: Option<KeyRef>,
    /// A key of a `ConfigMap`.
    pub config_map_key_ref: Option<KeyRef>,
}

/// A text setting. In JSON it may also be a bare string, number or boolean.
pub type ConfigVarString = ConfigVar<SecretString>;
/// A setting that is true, false or unset. In JSON it may also be a bare boolean.
pub type ConfigVarBool = ConfigVar<Option<bool>>;

impl<T: Default> ConfigVar<T> {
    /// An inline value.
    pub fn from_value(value: impl Into<T>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }

    /// A value in a Secret.
    pub fn from_secret(reference: KeyRef) -> Self {
        Self { secret_key_ref: Some(reference), ..Self::default() }
    }

    /// A value in a `ConfigMap`.
    pub fn from_config_map(reference: KeyRef) -> Self {
        Self { config_map_key_ref: Some(reference), ..Self::default() }
    }
}

impl From<&str> for ConfigVarString {
    fn from(value: &str) -> Self {
        Self::from_value(value)
    }
}

impl From<String> for ConfigVarString {
    fn from(value: String) -> Self {
        Self::from_value(value)
    }
}

/// Resolves settings. Their references may point into any namespace that the source can read.
///
/// A complete reference that cannot be followed is an error: it never falls back to another source,
/// which could be the process's own credentials.
#[derive(Clone)]
pub struct ConfigVarResolver {
    source: Arc<dyn SecretSource>,
    environment: Environment,
}

impl ConfigVarResolver {
    /// A resolver that sees no environment variables.
    pub fn new(source: impl SecretSource + 'static) -> Self {
        Self { source: Arc::new(source), environment: Environment::default() }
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
        match (self.boolean(var).await?, self.environment.get(variable)) {
            (None, Some(text)) => parse_bool(text, variable),
            (value, _) => Ok(value.unwrap_or_default()),
        }
    }

    /// A duration in Go's syntax (`1h30m`). An empty, zero or negative one gives `default`.
    pub async fn duration(&self, var: &ConfigVarString, default: Duration) -> Result<Duration> {
        duration::parse_or(self.string(var).await?.expose_secret(), default)
            .ok_or_else(|| Error::invalid("the value is not a duration such as 90s or 1h30m"))
    }

    async fn referenced<T>(&self, var: &ConfigVar<T>) -> Result<Option<SecretString>> {
        let complete = |reference: &Option<KeyRef>| reference.clone().filter(KeyRef::is_complete);
        let (kind, to, value) = if let Some(to) = complete(&var.secret_key_ref) {
            let secret = self.source.secret(&to.namespace, &to.name).await?;
            let value = secret.ok_or_else(|| no_secret(&to.namespace, &to.name))?.text(&to.key)?;
            ("Secret", to, value)
        } else if let Some(to) = complete(&var.config_map_key_ref) {
            let missing = || {
                Error::new(
                    ErrorKind::NotFound,
                    format!("ConfigMap {}/{} does not exist", to.namespace, to.name),
                )
            };
            let value =
                self.source.config_map(&to.namespace, &to.name).await?.ok_or_else(missing)?.remove(&to.key);
            ("ConfigMap", to, value)
        } else {
            return Ok(None);
        };
        let no_key =
            || Error::invalid(format!("{kind} {}/{} has no key {:?}", to.namespace, to.name, to.key));
        Ok(Some(value.ok_or_else(no_key)?.into()))
    }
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
