//! A setting, and the reference that it may hold.

use secrecy::SecretString;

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

    pub(super) fn is_complete(&self) -> bool {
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
