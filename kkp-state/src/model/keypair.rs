//! Certificates and private keys in PEM. Errors quote none of them.

use std::fmt;

use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, Result};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, crypto::CryptoProvider};
use secrecy::SecretString;

use super::certificate::{Certificate, pem};
use super::private_key::loadable_key;

/// A certificate, with or without its private key, to add to a [`Keyset`](super::Keyset).
#[derive(Clone)]
pub struct Keypair {
    pub(super) certificate: Certificate,
    pub(super) private_key: Option<SecretString>,
}

impl Keypair {
    /// The first certificate in a PEM file. Without a key it can be trusted, but not be the primary.
    ///
    /// One that Go cannot parse, as with a negative serial number, is `Invalid`.
    pub fn new(certificate_pem: impl AsRef<[u8]>) -> Result<Self> {
        let certificate = Certificate::from_pem(certificate_pem.as_ref())?;
        match certificate.refusal_by_go() {
            Some(cause) => Err(Error::invalid(format!("kOps cannot read the certificate: {cause}"))),
            None => Ok(Self { certificate, private_key: None }),
        }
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
        let paired = provider
            .map(|provider| CertifiedKey::from_der(vec![self.certificate.der.clone()], key, provider));
        if matches!(paired, Some(Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)))) {
            return Err(Error::invalid("the private key does not belong to the certificate"));
        }
        self.private_key = Some(written.into());
        Ok(self)
    }
}

impl fmt::Debug for Keypair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keypair")
            .field("serial", &self.certificate.serial())
            .field("private_key", &self.private_key)
            .finish_non_exhaustive()
    }
}
