//! The server and credentials that a kubeconfig selects, and new kubeconfigs for that server.

use std::fmt;

use http::Uri;
use kube::config::{AuthInfo, Cluster};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::idle::IdleConnections;
use super::proxy::Proxy;
use super::tls::TlsSettings;
use crate::syntax::yaml;

/// The server and credentials that a kubeconfig selects, checked against the loader's trust rules.
#[derive(Clone)]
pub struct Connection {
    pub(crate) cluster: Cluster,
    pub(crate) user: AuthInfo,
    pub(crate) namespace: Option<String>,
    /// How the server is spelt in kubeconfigs made from this one.
    pub(super) published_server: String,
    pub(crate) url: Uri,
    pub(crate) tls: TlsSettings,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) reply_limit: usize,
    pub(crate) idle_connections: IdleConnections,
}

impl Connection {
    /// The API server's URL.
    pub fn server(&self) -> &str {
        self.cluster.server.as_deref().unwrap_or_default()
    }

    /// A kubeconfig for the same server that signs in as `user` with `token`, in client-go's layout.
    ///
    /// It keeps the certificate authority, `tls-server-name`, `insecure-skip-tls-verify` and `proxy-url`.
    pub fn kubeconfig_with_token(&self, user: &str, token: &SecretString) -> SecretString {
        let settings = [
            ("server", json!(self.published_server)),
            ("certificate-authority-data", json!(self.cluster.certificate_authority_data)),
            ("tls-server-name", json!(self.cluster.tls_server_name)),
            ("insecure-skip-tls-verify", json!(self.cluster.insecure_skip_tls_verify.filter(|skip| *skip))),
            ("proxy-url", json!(self.cluster.proxy_url)),
        ];
        let cluster: Value = settings.into_iter().filter(|(_, value)| !value.is_null()).collect();
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "default",
            "clusters": [{"name": "infra-cluster", "cluster": cluster}],
            "contexts": [{"name": "default", "context": {"cluster": "infra-cluster", "user": user}}],
            "users": [{"name": user, "user": {"token": token.expose_secret()}}],
        });
        yaml::write(&document).into()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("server", &self.server()).finish_non_exhaustive()
    }
}
