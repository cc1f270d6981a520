//! The throw-away certificate authority, and rustls configurations that trust it.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::error::Context;
use crate::{Error, Result};

mod absent {
    pub(super) fn default_provider() {}
}

trait Offer: Sized {
    fn offer(self) {}
}
impl Offer for () {}
impl Offer for CryptoProvider {
    fn offer(self) {
        let _ = self.install_default();
    }
}

/// The process's crypto provider, installing one that is compiled in if none is set.
#[allow(deprecated, unused_imports, clippy::wildcard_imports, clippy::unit_arg)]
pub(crate) fn provider() -> Result<&'static Arc<CryptoProvider>> {
    use {absent as aws_lc_rs, absent as ring};
    {
        // Shadows the stand-ins above with whichever providers rustls was built with.
        use rustls::crypto::*;
        aws_lc_rs::default_provider().offer();
        ring::default_provider().offer();
    }
    let advice = "no TLS crypto provider is compiled in: enable kkp-testkit's feature `standalone`";
    CryptoProvider::get_default().ok_or_else(|| Error::new(advice))
}

#[derive(Debug)]
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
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
    pub(crate) fn intercept(&self) -> Result<(TlsAcceptor, TlsConnector)> {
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
        Ok((Arc::new(server).into(), Arc::new(client).into()))
    }
}
