//! Finds one credential: inline, else in the referenced Secret.

use std::cell::Cell;

use kkp_core::cluster::CredentialsReference;
use kkp_core::{Error, Result};
use secrecy::SecretString;
use serde_json::Value;

use super::field::{Field, Rule};
use super::options::ResolveOptions;
use crate::source::data::SecretData;

/// The places that one Cluster's credentials can be in.
pub(crate) struct Lookup<'a> {
    /// The provider's key in `spec.cloud`.
    pub(super) provider_key: &'static str,
    /// The JSON under that key.
    pub(super) block: &'a Value,
    pub(super) reference: Option<&'a CredentialsReference>,
    pub(super) secret: Option<&'a SecretData>,
    pub(super) options: &'a ResolveOptions,
    pub(super) asked_secret: Cell<bool>,
}

impl Lookup<'_> {
    /// Whether any result so far depends on the Secret. If none does, the Secret need not be read.
    pub(crate) fn asked_secret(&self) -> bool {
        self.asked_secret.get()
    }

    pub(crate) fn inline(&self, field: Field) -> Option<SecretString> {
        field.inline(self.block).map(SecretString::from)
    }

    /// The stored value, which may be empty.
    fn stored_value(&self, field: Field) -> Result<Option<String>> {
        self.asked_secret.set(true);
        let Some(secret) = self.secret else { return Ok(None) };
        let value = secret.text(field.key)?;
        if let Rule::Formerly(old_key) = field.rule
            && value.as_ref().is_none_or(String::is_empty)
        {
            return Ok(secret.text(old_key)?.or(value));
        }
        Ok(value)
    }

    pub(crate) fn stored(&self, field: Field) -> Result<Option<SecretString>> {
        Ok(self.stored_value(field)?.filter(|value| !value.is_empty()).map(SecretString::from))
    }

    pub(crate) fn optional(&self, field: Field) -> Result<Option<SecretString>> {
        match self.inline(field) {
            Some(value) => Ok(Some(value)),
            None => self.stored(field),
        }
    }

    /// A key that exists with an empty value is found.
    pub(crate) fn required(&self, field: Field) -> Result<SecretString> {
        match self.inline(field) {
            Some(value) => Ok(value),
            None => self.stored_value(field)?.map(SecretString::from).ok_or_else(|| self.missing(field)),
        }
    }

    pub(crate) fn missing(&self, field: Field) -> Error {
        let path = format!("spec.cloud.{}{}", self.provider_key, field.path());
        Error::invalid(match self.reference {
            Some(to) => {
                format!("{path} is empty, and Secret {}/{} has no key {:?}", to.namespace, to.name, field.key)
            }
            None => format!("{path} is empty, and there is no credentialsReference"),
        })
    }
}
