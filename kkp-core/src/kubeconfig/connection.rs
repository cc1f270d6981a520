use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::{ClientBuilder, DynBody};
use kube::config::{
    AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext,
};
use kube::{Client, Config};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tower::BoxError;
use tower::util::MapResponseLayer;

use super::KubeconfigLoader;
use crate::{Error, ErrorKind, Result, ensure_crypto_provider, remote, text, yaml};

/// The server and credentials that a kubeconfig selects, checked against the loader's trust rules.
#[derive(Clone)]
pub struct Connection {
    cluster: Cluster,
    user: AuthInfo,
    namespace: Option<String>,
    /// How the server is spelt in kubeconfigs made from this one.
    published_server: Option<String>,
    reply_limit: usize,
}

impl Connection {
    pub(super) fn new(
        mut cluster: Cluster,
        user: AuthInfo,
        namespace: Option<&str>,
        written_server: Option<&str>,
        loader: &KubeconfigLoader,
    ) -> Result<Self> {
        if let (None, Some(path)) =
            (&cluster.certificate_authority_data, cluster.certificate_authority.take())
        {
            let pem = text::read_file(path.as_ref(), loader.limits.size);
            let pem = pem.map_err(|error| {
                Error::new(error.kind(), "the file in `certificate-authority` cannot be read")
            })?;
            cluster.certificate_authority_data = Some(BASE64_STANDARD.encode(pem));
        }
        let published_server = written_server.or(cluster.server.as_deref()).map(String::from);
        Ok(Self {
            cluster,
            user,
            namespace: namespace.map(String::from),
            published_server,
            reply_limit: loader.reply_limit,
        })
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        self.cluster.server.as_deref().unwrap_or_default()
    }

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
        let (config, reply_limit) = (self.config().await?, self.reply_limit);
        // kube runs the kubeconfig's command, blocking, as it builds the client.
        let task = tokio::task::spawn_blocking(move || bounded_client(config, reply_limit));
        let built = remote::within(remote::DEFAULT_TIMEOUT, task).await.and_then(|joined| {
            joined.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the runtime is shutting down")))
        });
        built.map_err(|error| error.with_context("cannot build a client from the kubeconfig"))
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

fn bounded_client(config: Config, limit: usize) -> Result<Client> {
    let name_limit = move |cause: BoxError| -> BoxError {
        if cause.is::<LengthLimitError>() {
            format!(
                "the reply is refused: {} (see `KubeconfigLoader::with_reply_limit`)",
                text::too_large(limit)
            )
            .into()
        } else {
            cause
        }
    };
    let bound =
        move |reply: Response<Box<DynBody>>| reply.map(|body| Limited::new(body, limit).map_err(name_limit));
    Ok(ClientBuilder::try_from(config)?.with_layer(&MapResponseLayer::new(bound)).build())
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("server", &self.server()).finish_non_exhaustive()
    }
}
