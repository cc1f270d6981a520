//! An address and a token for the API server, as a client or a kubeconfig.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use crate::error::{Context, Result};

/// One way into a [`ControlPlane`](crate::ControlPlane): an address and a bearer token.
#[derive(Clone)]
pub struct Access {
    pub(crate) url: Url,
    pub(crate) authority: String,
    pub(crate) token: String,
}

impl Access {
    /// The same address under another identity, such as a service account's.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.token = token.into();
        self
    }

    /// The bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// A self-contained kubeconfig in YAML, whose one context is named `test`.
    pub fn kubeconfig(&self) -> String {
        let server = self.url.origin().ascii_serialization();
        let authority = BASE64_STANDARD.encode(&self.authority);
        let token = serde_json::Value::from(self.token.as_str());
        format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: test\n\
             contexts:\n- name: test\n  context:\n    cluster: test\n    user: test\n\
             clusters:\n- name: test\n  cluster:\n    server: {server}\n    \
             certificate-authority-data: {authority}\n\
             users:\n- name: test\n  user:\n    token: {token}\n"
        )
    }

    /// A client for the current Tokio runtime. It never retries, so a test sees every failure.
    pub fn client(&self) -> Result<Client> {
        let action = "build a Kubernetes client";
        crate::crypto::provider()?;
        let mut config = Config::new(self.url.as_str().parse().to(action)?);
        config.root_cert =
            Some(vec![CertificateDer::from_pem_slice(self.authority.as_bytes()).to(action)?.to_vec()]);
        config.auth_info.token = Some(self.token.as_str().into());
        config.default_retry = false;
        Client::try_from(config).to(action)
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("url", &self.url.as_str()).finish_non_exhaustive()
    }
}
