//! The throw-away certificate authority, and rustls configurations that trust it.

use std::sync::{Arc, OnceLock};

use getrandom::rand_core::UnwrapErr;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rsa::PrivateKey;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::crypto::provider;
use crate::error::{Context, Result};

#[derive(Debug)]
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

/// What a proxy needs to end its clients' TLS and to start its own to the server.
pub(crate) struct ProxyTls {
    pub(crate) server: rustls::ServerConfig,
    pub(crate) client: rustls::ClientConfig,
}

impl Authority {
    pub(crate) fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "kkp-testkit");
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key));
        issuer.map(Self).to("create a certificate authority")
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// An identity that serves on loopback and, as a client, is a cluster administrator.
    pub(crate) fn issue(&self) -> Result<Identity> {
        let issue = || {
            let mut params = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
            params.distinguished_name.push(DnType::CommonName, "certified-admin");
            params.distinguished_name.push(DnType::OrganizationName, "system:masters");
            let key = KeyPair::generate()?;
            let certificate = params.signed_by(&key, &self.0)?.pem();
            Ok::<_, rcgen::Error>(Identity { certificate, key: key.serialize_pem() })
        };
        issue().to("issue a certificate")
    }

    /// Both halves of a proxy that stands before a server certified by this authority.
    pub(crate) fn proxy_tls(&self) -> Result<ProxyTls> {
        let action = "set up TLS for the proxy";
        let provider = provider()?;
        let identity = self.issue()?;
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).to(action)?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).to(action)?;
        let server = rustls::ServerConfig::builder_with_provider(Arc::clone(provider))
            .with_safe_default_protocol_versions()
            .to(action)?
            .with_no_client_auth();
        let server = server.with_single_cert(vec![certificate], key).to(action)?;
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.0.der().clone()).to(action)?;
        let client = rustls::ClientConfig::builder_with_provider(Arc::clone(provider))
            .with_safe_default_protocol_versions()
            .to(action)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(ProxyTls { server, client })
    }
}

/// The key that signs service-account tokens, in PEM. It is RSA as in real clusters, where the same claims
/// therefore always give the same token.
pub(crate) fn token_signing_key() -> Result<&'static str> {
    static KEY: OnceLock<String> = OnceLock::new();
    if let Some(key) = KEY.get() {
        return Ok(key);
    }
    let action = "create the token signing key";
    let key = PrivateKey::new(&mut UnwrapErr(getrandom::SysRng), 2048).to(action)?;
    let pem = key.to_pkcs8_pem(LineEnding::LF).to(action)?;
    Ok(KEY.get_or_init(|| pem.to_string()))
}
