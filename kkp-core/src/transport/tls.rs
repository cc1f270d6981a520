//! rustls' configuration for a connection: whom to trust, and which certificate to show.

use std::sync::Arc;

use kube::Config;
use kube::client::ConfigExt;
use rustls::ClientConfig;
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::CryptoProvider;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::verify::Verifier;
use crate::error::{Error, ErrorKind, Result};
use crate::kubeconfig::Connection;
use crate::kubeconfig::tls::Identity;
use crate::syntax::certificate::Certificate;

pub(super) type ClientCertificate = Arc<dyn ResolvesClientCert>;

/// A certificate from a credential plug-in takes the place of the kubeconfig's own.
pub(super) fn client_config(
    connection: &Connection,
    from_plugin: Option<ClientCertificate>,
) -> Result<ClientConfig> {
    let mut config = if connection.tls.authorities.is_empty() {
        trusting_the_system(connection)?
    } else {
        trusting_the_listed(connection)?
    };
    if let Some(certificate) = from_plugin {
        config.client_auth_cert_resolver = certificate;
    } else if let Some(identity) = &connection.tls.identity {
        config.client_auth_cert_resolver = client_certificate(identity, config.crypto_provider())?;
    }
    // As in client-go, each new connection checks the server afresh.
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// kube knows the system's authorities, and how to trust anyone for `insecure-skip-tls-verify`.
fn trusting_the_system(connection: &Connection) -> Result<ClientConfig> {
    let mut config = Config::new(connection.url.clone());
    config.accept_invalid_certs = connection.cluster.insecure_skip_tls_verify == Some(true);
    let advice = "this host trusts no certificate authority: set `certificate-authority-data`";
    config.rustls_client_config().map_err(|_| Error::invalid(advice))
}

fn trusting_the_listed(connection: &Connection) -> Result<ClientConfig> {
    let unusable = || Error::new(ErrorKind::Unsupported, "the crypto provider has no usable TLS version");
    let provider = CryptoProvider::get_default().ok_or_else(unusable)?;
    let verifier = Verifier { authorities: connection.tls.authorities.clone(), provider: provider.clone() };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|_| unusable())?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// The pair is matched here, since rustls' own check refuses a certificate of version 1.
fn client_certificate(identity: &Identity, provider: &CryptoProvider) -> Result<ClientCertificate> {
    let field = &identity.key_field;
    let mismatch = || Error::invalid(format!("`{field}` is not the key of the client certificate"));
    let certificate = identity.chain.first().and_then(|der| Certificate::parse(der)).ok_or_else(mismatch)?;
    let key = provider.key_provider.load_private_key(identity.key.clone_key()).map_err(|_| {
        Error::new(ErrorKind::Unsupported, format!("`{field}` cannot be used: {}", certificate.key.advice()))
    })?;
    if key.public_key().is_some_and(|public| *public != *certificate.key.der) {
        return Err(mismatch());
    }
    Ok(Arc::new(SingleCertAndKey::from(CertifiedKey::new(identity.chain.clone(), key))))
}
