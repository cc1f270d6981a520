//! Walks a Machine's JSON as Go reads it, and notes each fault with its path.
//!
//! A value of the wrong type reads as its default, so that one pass finds every fault.
#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "it is no part of the API, and may hold credentials"
)]

use kkp_core::__private::error::Violations;
use kkp_core::__private::model::member;
use kkp_core::__private::syntax::names::nearest;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;

use super::setting::ConfigVarString;

/// The keys of `spec.providerSpec.value`, which all providers share.
pub const SHARED_KEYS: &[&str] = &[
    "cloudProvider",
    "cloudProviderSpec",
    "operatingSystem",
    "operatingSystemSpec",
    "sshPublicKeys",
    "network",
    "overwriteCloudConfig",
    "caPublicKey",
];

/// A place in the Machine.
pub struct Node<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: "spec.providerSpec.value".into() }
    }

    #[must_use]
    pub fn at(&self, key: &str) -> Self {
        Self { value: member(self.value, key), path: format!("{}.{key}", self.path) }
    }

    /// Notes a fault if the value is set and does not fit.
    pub fn expect(&self, fits: bool, expected: &str, found: &mut Violations) {
        if !fits && !self.value.is_null() {
            found.invalid(&self.path, format!("must be {expected}"));
        }
    }

    /// Refuses an object's other keys, as today's machine-controller does.
    #[must_use]
    pub fn with_only_keys(self, known: &[&str], found: &mut Violations) -> Self {
        self.expect(self.value.is_object(), "an object", found);
        for key in self.value.as_object().into_iter().flat_map(|fields| fields.keys()) {
            if !known.iter().any(|known| known.to_lowercase() == key.to_lowercase()) {
                let message = format!("is not a known key; {}", hint(key, known));
                found.unsupported(format!("{}.{key}", self.path), message);
            }
        }
        self
    }

    pub fn items(&self, found: &mut Violations) -> Vec<Self> {
        self.expect(self.value.is_array(), "a list", found);
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path) }).collect()
    }

    pub fn text(&self, found: &mut Violations) -> &'a str {
        self.expect(self.value.is_string(), "a string", found);
        self.value.as_str().unwrap_or_default()
    }

    pub fn size(&self, found: &mut Violations) -> u32 {
        let size = u32::deserialize(self.value).unwrap_or_default();
        if found.require(&self.path, !self.value.is_null()) {
            self.expect(size > 0, "a whole number above zero", found);
        }
        size
    }

    pub fn var(&self, found: &mut Violations) -> ConfigVarString {
        ConfigVarString::deserialize(self.value)
            .map_err(|error| found.invalid(&self.path, error.to_string()))
            .unwrap_or_default()
    }

    pub fn required_var(&self, found: &mut Violations) -> ConfigVarString {
        let faults_before = found.0.len();
        let var = self.var(found);
        // A malformed value has its fault already, and is not missing as well.
        let is_malformed = found.0.len() > faults_before;
        found.require(&self.path, is_set(&var) || is_malformed);
        var
    }
}

pub fn is_set(var: &ConfigVarString) -> bool {
    !var.value.expose_secret().is_empty() || var.secret_key_ref.is_some() || var.config_map_key_ref.is_some()
}

/// What to tell the author of an unknown key.
fn hint(key: &str, known: &[&str]) -> String {
    match nearest(key, known.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("the keys here are {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_gets_the_most_useful_hint() {
        for (key, expected) in [
            ("memroy", "did you mean memory?"),
            ("CPU", "did you mean cpus?"),
            ("colour", "the keys here are cpus, memory"),
        ] {
            assert_eq!(hint(key, &["cpus", "memory"]), expected);
        }
    }
}
