//! Finds one credential: inline, else in the referenced Secret.

use std::cell::Cell;

use kkp_core::{Error, Result};
use secrecy::SecretString;

use crate::table::{Block, Field, Rule};
use crate::{ResolveOptions, SecretData};

pub(crate) struct Lookup<'a> {
    pub(crate) block: &'a Block,
    pub(crate) options: &'a ResolveOptions,
    secret: Option<&'a SecretData>,
    /// Whether the result depends on the Secret. If not, it is never read.
    pub(crate) asked_secret: Cell<bool>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(block: &'a Block, options: &'a ResolveOptions, secret: Option<&'a SecretData>) -> Self {
        Self { block, options, secret, asked_secret: Cell::new(false) }
    }

    pub(crate) fn inline(&self, field: Field) -> Option<SecretString> {
        field.inline(&self.block.json).map(SecretString::from)
    }

    /// The stored value, which may be empty.
    fn stored_value(&self, field: Field) -> Result<Option<String>> {
        self.asked_secret.set(true);
        let Some(secret) = self.secret else { return Ok(None) };
        match (secret.text(field.key)?, field.rule) {
            (value, Rule::Formerly(old)) if value.as_ref().is_none_or(String::is_empty) => {
                Ok(secret.text(old)?.or(value))
            }
            (value, _) => Ok(value),
        }
    }

    pub(crate) fn stored(&self, field: Field) -> Result<Option<SecretString>> {
        Ok(self.stored_value(field)?.filter(|value| !value.is_empty()).map(SecretString::from))
    }

    pub(crate) fn optional(&self, field: Field) -> Result<Option<SecretString>> {
        self.inline(field).map_or_else(|| self.stored(field), |value| Ok(Some(value)))
    }

    /// A key that exists with an empty value is found.
    pub(crate) fn required(&self, field: Field) -> Result<SecretString> {
        match self.inline(field) {
            Some(value) => Ok(value),
            None => self.stored_value(field)?.map(SecretString::from).ok_or_else(|| self.missing(field)),
        }
    }

    pub(crate) fn missing(&self, field: Field) -> Error {
        let path = format!("spec.cloud.{}{}", self.block.provider.key, field.path());
        Error::invalid(match &self.block.reference {
            Some(to) => {
                format!("{path} is empty, and Secret {}/{} has no key {:?}", to.namespace, to.name, field.key)
            }
            None => format!("{path} is empty, and there is no credentialsReference"),
        })
    }
}
