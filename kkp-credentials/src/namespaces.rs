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

    pub(crate) fn check(
        &self,
        CredentialsReference { namespace, name, .. }: &CredentialsReference,
    ) -> Result<()> {
        if name.is_empty() || namespace.is_empty() {
            let part = if name.is_empty() { "name" } else { "namespace" };
            return Err(Error::invalid(format!("credentialsReference has no {part}")));
        }
        if self.allows(namespace) {
            return Ok(());
        }
        let message = format!(
            "credentialsReference names Secret {namespace}/{name}, outside the allowed namespaces: move it to {}, \
             or allow its namespace with `CredentialNamespaces::allow`",
            self.home
        );
        Err(Error::new(ErrorKind::Denied, message))
    }
}
