//! Reads a Cluster's provider block, `spec.cloud.<provider>`, and the Secrets that it names.

use std::cell::Cell;

use kkp_core::__private::model::{Field as _, to_json};
use kkp_core::cluster::CredentialsReference;
use kkp_core::{Cluster, Error, ErrorKind, Result};
use serde_json::Value;

use super::lookup::Lookup;
use super::options::ResolveOptions;
use super::table::{PROVIDERS, Provider};
use crate::source::data::SecretData;

/// A Cluster's provider block, with the types of its credential fields checked.
pub(crate) struct Block {
    pub(crate) provider: &'static Provider,
    pub(crate) json: Value,
    pub(crate) reference: Option<CredentialsReference>,
}

impl Block {
    pub(crate) fn of(cluster: &Cluster) -> Result<Self> {
        cluster.check_types()?;
        let key = cluster.spec.cloud.provider()?;
        let unknown =
            || Error::new(ErrorKind::Unsupported, format!("spec.cloud.{key} is not a known provider"));
        let provider = PROVIDERS.iter().find(|provider| provider.key == key).ok_or_else(unknown)?;
        let json = to_json(&cluster.spec.cloud)[key].take();
        let own = provider.fields.iter().map(|field| field.pointer);
        for pointer in own.chain(["/credentialsReference/name", "/credentialsReference/namespace"]) {
            if json.pointer(pointer).is_some_and(|value| !value.is_string() && !value.is_null()) {
                return Err(Error::invalid(format!(
                    "spec.cloud.{key}{} must be a string",
                    pointer.replace('/', ".")
                )));
            }
        }
        if !json["credentialsReference"].is_null() && !json["credentialsReference"].is_object() {
            return Err(Error::invalid(format!("spec.cloud.{key}.credentialsReference must be an object")));
        }
        let reference = if provider.has_credentials() { reference_in(&json) } else { None };
        Ok(Self { provider, json, reference })
    }

    /// Looks for credentials in this block, and then in `secret`.
    pub(crate) fn lookup<'a>(
        &'a self,
        options: &'a ResolveOptions,
        secret: Option<&'a SecretData>,
    ) -> Lookup<'a> {
        Lookup {
            provider_key: self.provider.key,
            block: &self.json,
            reference: self.reference.as_ref(),
            secret,
            options,
            asked_secret: Cell::new(false),
        }
    }

    /// Whether the inline values would resolve on their own, with no reference.
    pub(crate) fn is_complete_inline(&self) -> bool {
        let options = ResolveOptions::default();
        let alone = Lookup { reference: None, ..self.lookup(&options, None) };
        (self.provider.resolve)(&alone).is_ok()
    }

    /// Whether any credential is given, or switched on, in the Cluster itself.
    pub(crate) fn has_inline(&self) -> bool {
        self.provider
            .fields
            .iter()
            .any(|field| field.inline(&self.json).is_some() || field.is_flagged_on(&self.json))
    }
}

/// The reference in a provider's block. One without name and namespace is none.
fn reference_in(block: &Value) -> Option<CredentialsReference> {
    let written = CredentialsReference::from_json(block.get("credentialsReference")?.clone());
    let is_empty = written.name.is_empty() && written.namespace.is_empty();
    (!is_empty).then(|| CredentialsReference::new(written.namespace, written.name))
}

/// Every reference of a Cluster, however malformed the rest of it is.
pub(crate) fn references(cluster: &Cluster) -> Vec<CredentialsReference> {
    to_json(&cluster.spec.cloud)
        .as_object()
        .into_iter()
        .flat_map(|cloud| cloud.values())
        .filter_map(reference_in)
        .collect()
}

/// The names of the Secrets that are derived from a Cluster: one, unless it is malformed.
pub(crate) fn derived_names(cluster: &Cluster) -> Vec<String> {
    let cloud = to_json(&cluster.spec.cloud);
    let name = cluster.metadata.name.as_deref().unwrap_or_default();
    let present =
        PROVIDERS.iter().filter(|provider| provider.has_credentials() && !cloud[provider.key].is_null());
    present.map(|provider| provider.secret_name(name)).collect()
}
