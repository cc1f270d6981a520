//! The one description of the providers, which drives resolution, migration and scrubbing.

use kkp_core::__private::model::{Field as _, to_json};
use kkp_core::cluster::CredentialsReference;
use kkp_core::{Cluster, Error, ErrorKind, Result};
use serde_json::Value;

use crate::Credentials;
use crate::lookup::Lookup;
use crate::providers::{self, PROVIDERS};

pub(crate) struct Provider {
    /// The key in `spec.cloud`.
    pub(crate) key: &'static str,
    /// The provider's part of the derived Secret's name.
    pub(crate) secret_infix: &'static str,
    pub(crate) fields: &'static [Field],
    /// The ways to log in, which exclude one another.
    pub(crate) logins: &'static [Login],
    /// Whether a migration that leaves no complete login is refused.
    pub(crate) needs_login: bool,
    pub(crate) resolve: fn(&Lookup<'_>) -> Result<Credentials>,
}

pub(crate) struct Login {
    /// The Secret keys that belong to this login alone.
    pub(crate) keys: &'static [&'static str],
    /// The shared keys that it also needs.
    pub(crate) with: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// A JSON pointer into the provider's block.
    pub(crate) pointer: &'static str,
    /// The key in the Secret.
    pub(crate) key: &'static str,
    pub(crate) rule: Rule,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// The key is written even when empty, since pods name it.
    Always,
    /// The key is written only with a value.
    IfSet,
    /// The key is written if the object around the field exists.
    WithParent,
    /// The inline value counts only while the flag at this pointer is true.
    Flagged(&'static str),
    /// The value may be stored under this older key.
    Formerly(&'static str),
}

impl Field {
    pub(crate) fn path(&self) -> String {
        self.pointer.replace('/', ".")
    }

    /// The field's non-empty text in a block, whether it counts or not.
    pub(crate) fn text<'a>(&self, block: &'a Value) -> Option<&'a str> {
        block.pointer(self.pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn is_flagged_on(&self, block: &Value) -> bool {
        matches!(self.rule, Rule::Flagged(flag) if block.pointer(flag) == Some(&Value::Bool(true)))
    }

    /// The inline value that counts.
    pub(crate) fn inline<'a>(&self, block: &'a Value) -> Option<&'a str> {
        self.text(block).filter(|_| !matches!(self.rule, Rule::Flagged(_)) || self.is_flagged_on(block))
    }

    pub(crate) fn has_parent(&self, block: &Value) -> bool {
        self.pointer
            .rsplit_once('/')
            .and_then(|(parent, _)| block.pointer(parent))
            .is_some_and(Value::is_object)
    }
}

impl Provider {
    pub(crate) const fn new(
        key: &'static str,
        fields: &'static [Field],
        resolve: fn(&Lookup<'_>) -> Result<Credentials>,
    ) -> Self {
        Self { key, secret_infix: key, fields, logins: &[], needs_login: false, resolve }
    }

    pub(crate) const fn without_credentials(key: &'static str) -> Self {
        Self::new(key, &[], |_| Ok(providers::Credentials::None))
    }

    pub(crate) fn secret_name(&self, cluster: &str) -> String {
        format!("credential-{}-{cluster}", self.secret_infix)
    }
}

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
        let reference = reference_in(&json).filter(|_| !provider.fields.is_empty());
        Ok(Self { provider, json, reference })
    }

    pub(crate) fn has_inline(&self) -> bool {
        self.provider
            .fields
            .iter()
            .any(|field| field.inline(&self.json).is_some() || field.is_flagged_on(&self.json))
    }
}

/// The reference in a provider's block. One without name and namespace is none.
pub(crate) fn reference_in(block: &Value) -> Option<CredentialsReference> {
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
    let (cloud, name) = (to_json(&cluster.spec.cloud), cluster.metadata.name.as_deref().unwrap_or_default());
    let present =
        PROVIDERS.iter().filter(|provider| !provider.fields.is_empty() && !cloud[provider.key].is_null());
    present.map(|provider| provider.secret_name(name)).collect()
}
