//! Request signing without a crypto library of its own, so that the program keeps its one choice.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use object_store::Result;
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm,
};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use sha2::{Digest, Sha256};

#[derive(Debug)]
pub(super) struct Crypto;

impl Crypto {
    pub(super) fn shared() -> Arc<dyn CryptoProvider> {
        Arc::new(Self)
    }
}

fn cannot(action: &str) -> object_store::Error {
    object_store::Error::NotSupported { source: format!("cannot {action}").into() }
}

/// A hash or MAC that is being computed.
struct Running<T> {
    state: T,
    /// `finish` lends its result from here.
    output: Vec<u8>,
}

impl<T> Running<T> {
    fn new(state: T) -> Self {
        Self { state, output: Vec::new() }
    }
}

impl DigestContext for Running<Sha256> {
    fn update(&mut self, data: &[u8]) {
        Digest::update(&mut self.state, data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.output = self.state.clone().finalize().to_vec();
        Ok(&self.output)
    }
}

impl HmacContext for Running<Hmac<Sha256>> {
    fn update(&mut self, data: &[u8]) {
        Mac::update(&mut self.state, data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.output = self.state.clone().finalize().into_bytes().to_vec();
        Ok(&self.output)
    }
}

struct Rsa(Box<dyn rustls::sign::Signer>);

impl Signer for Rsa {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.0.sign(message).map_err(|_| cannot("sign with the RSA key"))
    }
}

impl CryptoProvider for Crypto {
    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        let hash = (algorithm == DigestAlgorithm::Sha256).then(Sha256::new);
        Ok(Box::new(Running::new(hash.ok_or_else(|| cannot("use that digest"))?)))
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        let mac =
            Hmac::<Sha256>::new_from_slice(secret).ok().filter(|_| algorithm == DigestAlgorithm::Sha256);
        Ok(Box::new(Running::new(mac.ok_or_else(|| cannot("use that digest"))?)))
    }

    fn sign(&self, algorithm: SigningAlgorithm, pem: &[u8]) -> Result<Box<dyn Signer>> {
        let load = || {
            let provider = rustls::crypto::CryptoProvider::get_default()
                .filter(|_| algorithm == SigningAlgorithm::RS256)?;
            provider
                .key_provider
                .load_private_key(PrivateKeyDer::from_pem_slice(pem).ok()?)
                .ok()?
                .choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])
        };
        Ok(Box::new(Rsa(load().ok_or_else(|| cannot("use the key as an RSA key"))?)))
    }
}
