//! How a client signs in. kube handles tokens, passwords and plug-ins; this adds what kubectl does besides.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use kube::Config;
use kube::client::middleware::AuthLayer;
use kube::client::{AuthError, ConfigExt};
use kube::config::{AuthInfo, ExecConfig};
use serde_json::Value;

use super::tls::ClientCertificate;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;
use crate::syntax::certificate::Certificate;
use crate::syntax::encoding::decode;
use crate::syntax::size::read_file;

/// How long a token from a file is used before the file is read again.
const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(60);
const TOKEN_FILE_LIMIT: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Credentials {
    pub(super) layer: Option<AuthLayer>,
    pub(super) token_file: Option<TokenFile>,
    pub(super) from_plugin: Option<ClientCertificate>,
}

impl Credentials {
    /// This blocks while it runs the kubeconfig's plug-in.
    pub(super) fn obtain(config: &Config) -> Result<Self> {
        let user = &config.auth_info;
        let has_own = user.auth_provider.is_some()
            || user.token.is_some()
            || (user.username.is_some() && user.password.is_some());
        if let Some(path) = user.token_file.as_ref().filter(|_| !has_own) {
            return Ok(Self { token_file: Some(TokenFile::open(path.into())?), ..Self::default() });
        }
        let layer = config.auth_layer().map_err(|error| explained(error, user.exec.as_ref()))?;
        if layer.is_some() || user.exec.is_none() {
            return Ok(Self { layer, ..Self::default() });
        }
        // The plug-in gave no token. kube hands out its certificate only inside a TLS configuration.
        let mut plugin_only = Config::new(config.cluster_url.clone());
        plugin_only.auth_info.exec.clone_from(&user.exec);
        plugin_only.accept_invalid_certs = true;
        let certificate = plugin_only.rustls_client_config()?.client_auth_cert_resolver;
        Ok(Self { from_plugin: Some(certificate).filter(|found| found.has_certs()), ..Self::default() })
    }

    /// When the plug-in's certificate expires, and a new client is needed.
    pub(super) fn valid_until(&self) -> Option<Timestamp> {
        let certified = self.from_plugin.as_ref()?.resolve(&[], &[])?;
        Some(Certificate::parse(certified.cert.first()?)?.not_after)
    }
}

/// Names the plug-in that failed. What it printed is left out, since that may hold a token.
fn explained(error: kube::Error, exec: Option<&ExecConfig>) -> Error {
    let (kube::Error::Auth(cause), Some(exec)) = (&error, exec) else { return error.into() };
    let command = exec.command.as_deref().unwrap_or_default();
    let message = match cause {
        AuthError::AuthExecStart(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            let hint =
                exec.install_hint.as_ref().map(|hint| format!(": {}", hint.trim())).unwrap_or_default();
            format!("the credential plug-in `{command}` is not installed{hint}")
        }
        AuthError::AuthExecStart(cause) => {
            format!("the credential plug-in `{command}` cannot be started: {cause}")
        }
        AuthError::AuthExecRun { out, .. } => {
            format!("the credential plug-in `{command}` failed ({})", out.status)
        }
        _ => format!("the credential plug-in `{command}` gave no usable credentials"),
    };
    Error::new(ErrorKind::Denied, message)
}

/// A token that somebody renews in a file. kube would send the file's last line break too.
pub(super) struct TokenFile {
    path: PathBuf,
    last_read: Mutex<(HeaderValue, Instant)>,
}

impl TokenFile {
    fn open(path: PathBuf) -> Result<Self> {
        let unusable = || {
            Error::new(ErrorKind::Denied, "the file in `tokenFile` cannot be read, or holds no single token")
        };
        let header = Self::read(&path).ok_or_else(unusable)?;
        Ok(Self { path, last_read: Mutex::new((header, Instant::now())) })
    }

    fn read(path: &std::path::Path) -> Option<HeaderValue> {
        let bytes = read_file(path, TOKEN_FILE_LIMIT).ok()?;
        let text = decode(&bytes).ok()?;
        let token = Some(text.trim()).filter(|token| !token.is_empty())?;
        let mut header = HeaderValue::from_str(&format!("Bearer {token}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    /// The last good token stays in use while the file cannot be read.
    pub(super) fn authorization(&self) -> HeaderValue {
        let (header, read_at) = &mut *lock(&self.last_read);
        if read_at.elapsed() >= TOKEN_FILE_PERIOD {
            *read_at = Instant::now();
            if let Some(renewed) = Self::read(&self.path) {
                *header = renewed;
            }
        }
        header.clone()
    }
}

/// When the ID token of an OIDC `auth-provider` expires.
pub(super) fn id_token_expiry(user: &AuthInfo) -> Option<Timestamp> {
    let provider = user.auth_provider.as_ref().filter(|provider| provider.name == "oidc")?;
    let payload = provider.config.get("id-token")?.split('.').nth(1)?;
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}
