//! The data of a Secret, kept out of `Debug` output.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, Result};

/// The data of a Secret, byte for byte. `Debug` shows only the keys.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SecretData(pub(crate) BTreeMap<String, Vec<u8>>);

impl SecretData {
    /// The bytes under a key.
    pub fn expose(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice)
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn non_empty(&self, key: &str) -> Option<&[u8]> {
        self.expose(key).filter(|value| !value.is_empty())
    }

    /// The value as it stands, unless it is UTF-16, which no consumer could use undecoded.
    pub(crate) fn text(&self, key: &str) -> Result<Option<String>> {
        let Some(bytes) = self.expose(key) else { return Ok(None) };
        let decoded = String::from_utf8(bytes.into()).or_else(|_| encoding::decode(bytes).map(String::from));
        decoded.map(Some).map_err(|_| Error::invalid(format!("the key {key:?} of the Secret is not text")))
    }

    pub(crate) fn into_wire(self) -> BTreeMap<String, ByteString> {
        self.0.into_iter().map(|(key, value)| (key, ByteString(value))).collect()
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for SecretData {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl From<&Secret> for SecretData {
    fn from(secret: &Secret) -> Self {
        secret.data.iter().flatten().map(|(key, value)| (key.as_str(), value.0.as_slice())).collect()
    }
}

impl fmt::Debug for SecretData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.keys()).finish()
    }
}
