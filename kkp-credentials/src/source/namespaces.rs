//! The namespaces that a Cluster's `credentialsReference` may point into.

use std::collections::BTreeSet;

use kkp_core::cluster::CredentialsReference;
use kkp_core::{Error, ErrorKind, Result};

/// Where credential Secrets are kept, and where a Cluster's reference may point.
///
/// Whoever can edit a Cluster can have any Secret that it may refer to copied into its namespace. So by
/// default a reference may point only into the home namespace, `kubermatic`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CredentialNamespaces {
    home: String,
    /// `None` allows all.
    pub(crate) allowed: Option<BTreeSet<String>>,
}

impl Default for CredentialNamespaces {
    fn default() -> Self {
        Self::new("kubermatic")
    }
}

impl CredentialNamespaces {
    /// Keeps Secrets in `home` and allows no other namespace. Beside KKP, `home` must be `kubermatic`.
    pub fn new(home: impl Into<String>) -> Self {
        let home = home.into();
        Self { allowed: Some([home.clone()].into()), home }
    }

    /// Also allows references into this namespace.
    #[must_use]
    pub fn allow(mut self, namespace: impl Into<String>) -> Self {
        if let Some(allowed) = &mut self.allowed {
            allowed.insert(namespace.into());
        }
        self
    }

    /// Allows references into every namespace, as KKP does.
    #[must_use]
    pub fn allow_any(mut self) -> Self {
        self.allowed = None;
        self
    }

    /// The namespace that inline credentials are moved to.
    pub fn home(&self) -> &str {
        &self.home
    }

    /// Whether a reference may point into this namespace.
    pub fn allows(&self, namespace: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(namespace))
    }

    /// Refuses a reference that is incomplete, or that points outside the allowed namespaces.
    pub(crate) fn check(&self, reference: &CredentialsReference) -> Result<()> {
        let CredentialsReference { namespace, name, .. } = reference;
        if name.is_empty() || namespace.is_empty() {
            let part = if name.is_empty() { "name" } else { "namespace" };
            return Err(Error::invalid(format!("credentialsReference has no {part}")));
        }
        if self.allows(namespace) {
            return Ok(());
        }
        let message = format!(
            "credentialsReference names Secret {namespace}/{name}, outside the allowed namespaces: \
             move it to {}, or allow its namespace with `CredentialNamespaces::allow`",
            self.home
        );
        Err(Error::new(ErrorKind::Denied, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_must_be_complete_and_in_an_allowed_namespace() {
        let default = CredentialNamespaces::default;
        for (namespaces, namespace, name, expected) in [
            (default(), "kubermatic", "keys", Ok(())),
            (default(), "team", "keys", Err(ErrorKind::Denied)),
            (default().allow("team"), "team", "keys", Ok(())),
            (default().allow_any().allow("team"), "other", "keys", Ok(())),
            (CredentialNamespaces::new("team"), "kubermatic", "keys", Err(ErrorKind::Denied)),
            (default().allow_any(), "", "keys", Err(ErrorKind::Invalid)),
            (default(), "kubermatic", "", Err(ErrorKind::Invalid)),
        ] {
            let outcome = namespaces.check(&CredentialsReference::new(namespace, name));
            assert_eq!(outcome.map_err(|error| error.kind()), expected, "{namespace}/{name}");
        }
    }
}
