//! Certificates and private keys in PEM. Errors quote none of them.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, Result};
use num_bigint::BigInt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, crypto::CryptoProvider};
use secrecy::SecretString;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::Decode;

use super::private_key::loadable_key;

/// A certificate, with or without its private key, to add to a [`Keyset`](super::Keyset).
#[derive(Clone)]
pub struct Keypair {
    certificate: CertificateDer<'static>,
    pub(super) serial: BigInt,
    pub(super) private_key: Option<SecretString>,
}

impl Keypair {
    /// The first certificate in a PEM file. Without a key it can be trusted, but not be the primary.
    pub fn new(certificate_pem: impl AsRef<[u8]>) -> Result<Self> {
        let malformed = || Error::invalid("the certificate is not an X.509 certificate in PEM");
        let certificate =
            CertificateDer::from_pem_slice(encoding::decode(certificate_pem.as_ref())?.as_bytes())
                .map_err(|_| malformed())?;
        let parsed = CertificateInner::<Raw>::from_der(&certificate).map_err(|_| malformed())?;
        Ok(Self {
            serial: BigInt::from_signed_bytes_be(parsed.tbs_certificate().serial_number().as_bytes()),
            certificate,
            private_key: None,
        })
    }

    /// Adds the first private key in a PEM file: RSA, or EC on a NIST curve, in PKCS#1, SEC1 or PKCS#8, unencrypted.
    pub fn with_private_key(mut self, key_pem: impl AsRef<[u8]>) -> Result<Self> {
        let malformed = || {
            Error::invalid(
                "the private key is not a whole, unencrypted RSA or EC key in PEM, which are all that kOps can keep",
            )
        };
        let key = PrivateKeyDer::from_pem_slice(encoding::decode(key_pem.as_ref())?.as_bytes())
            .map_err(|_| malformed())?;
        let written = loadable_key(&key).map(|(label, der)| pem(label, der)).ok_or_else(malformed)?;
        // The TLS library knows fewer sizes and curves than Go, so only a clear mismatch counts.
        let provider = kkp_core::ensure_crypto_provider().ok().and(CryptoProvider::get_default());
        let paired =
            provider.map(|provider| CertifiedKey::from_der(vec![self.certificate.clone()], key, provider));
        if matches!(paired, Some(Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)))) {
            return Err(Error::invalid("the private key does not belong to the certificate"));
        }
        self.private_key = Some(written.into());
        Ok(self)
    }

    pub(super) fn certificate_pem(&self) -> String {
        pem("CERTIFICATE", &self.certificate)
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

impl fmt::Debug for Keypair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keypair")
            .field("serial", &self.serial)
            .field("private_key", &self.private_key)
            .finish_non_exhaustive()
    }
}
