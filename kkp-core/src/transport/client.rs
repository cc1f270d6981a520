//! Builds kube's client for a connection.

use http::Response;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::{ClientBuilder, DynBody};
use kube::config::{Context, KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};
use kube::{Client, Config};
use tower::BoxError;
use tower::util::MapResponseLayer;

use super::crypto::ensure_crypto_provider;
use crate::deadline::{DEFAULT_TIMEOUT, within};
use crate::error::{Error, ErrorKind, Result};
use crate::kubeconfig::Connection;
use crate::syntax::size::too_large;

impl Connection {
    /// kube's configuration, for callers who adjust it. It has no reply limit, and its `Debug` output can
    /// show secrets.
    pub async fn config(&self) -> Result<Config> {
        ensure_crypto_provider()?;
        let name = || String::from("selected");
        let context = Context {
            cluster: name(),
            user: Some(name()),
            namespace: self.namespace.clone(),
            ..Context::default()
        };
        let kubeconfig = Kubeconfig {
            current_context: Some(name()),
            contexts: vec![NamedContext { name: name(), context: Some(context), ..NamedContext::default() }],
            clusters: vec![NamedCluster {
                name: name(),
                cluster: Some(self.cluster.clone()),
                ..NamedCluster::default()
            }],
            auth_infos: vec![NamedAuthInfo {
                name: name(),
                auth_info: Some(self.user.clone()),
                ..NamedAuthInfo::default()
            }],
            ..Kubeconfig::default()
        };
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let advice =
            "cannot use the kubeconfig: its `server`, `proxy-url` or certificate authority is malformed";
        let mut config = config.map_err(|_| Error::invalid(advice))?;
        config.default_retry = false;
        Ok(config)
    }

    /// A client that does not retry by itself: errors say when to.
    pub async fn client(&self) -> Result<Client> {
        let config = self.config().await?;
        let reply_limit = self.reply_limit;
        // kube runs the kubeconfig's command, blocking, as it builds the client.
        let task = tokio::task::spawn_blocking(move || bounded_client(config, reply_limit));
        let built = within(DEFAULT_TIMEOUT, task).await.and_then(|joined| {
            joined.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the runtime is shutting down")))
        });
        built.map_err(|error| error.with_context("cannot build a client from the kubeconfig"))
    }
}

fn bounded_client(config: Config, limit: usize) -> Result<Client> {
    let name_limit = move |cause: BoxError| -> BoxError {
        if cause.is::<LengthLimitError>() {
            format!("the reply is refused: {} (see `KubeconfigLoader::with_reply_limit`)", too_large(limit))
                .into()
        } else {
            cause
        }
    };
    let bound =
        move |reply: Response<Box<DynBody>>| reply.map(|body| Limited::new(body, limit).map_err(name_limit));
    Ok(ClientBuilder::try_from(config)?.with_layer(&MapResponseLayer::new(bound)).build())
}
