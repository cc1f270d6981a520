//! A connection as kube's own configuration.

use kube::Config;
use kube::config::ExecAuthCluster;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;

use super::crypto::ensure_crypto_provider;
use crate::error::{Error, Result};
use crate::kubeconfig::Connection;
use crate::kubeconfig::proxy::Proxy;

impl Connection {
    /// kube's configuration, for callers who adjust it. A client built from it has kube's transport, not
    /// that of [`client`](Self::client). It has no reply limit, and its `Debug` output can show secrets.
    #[expect(clippy::unused_async, reason = "released as async")]
    pub async fn config(&self) -> Result<Config> {
        ensure_crypto_provider()?;
        let mut config = Config::new(self.url.clone());
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let authorities: Vec<_> = self.tls.authorities.iter().map(|der| der.to_vec()).collect();
        config.root_cert = Some(authorities).filter(|all| !all.is_empty());
        config.accept_invalid_certs = self.cluster.insecure_skip_tls_verify == Some(true);
        config.tls_server_name.clone_from(&self.cluster.tls_server_name);
        config.disable_compression = self.cluster.disable_compression == Some(true);
        config.proxy_url = self.proxy.as_ref().map(url_with_login);
        config.default_retry = false;
        config.auth_info = self.user.clone();
        if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
            let cluster = ExecAuthCluster::try_from(&self.cluster);
            exec.cluster =
                Some(cluster.map_err(|_| Error::invalid("the cluster's `extensions` are malformed"))?);
        }
        Ok(config)
    }
}

fn url_with_login(proxy: &Proxy) -> http::Uri {
    let Some(login) = &proxy.login else { return proxy.url.clone() };
    let user = utf8_percent_encode(&login.user, NON_ALPHANUMERIC);
    let password = utf8_percent_encode(login.password.expose_secret(), NON_ALPHANUMERIC);
    let url = proxy.url.to_string().replacen("://", &format!("://{user}:{password}@"), 1);
    url.parse().unwrap_or_else(|_| proxy.url.clone())
}
