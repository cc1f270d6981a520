//! Signs a certificate with the program's own crypto provider, so that none comes along with this crate.

use kkp_core::{Error, ErrorKind, Result};
use rustls::SignatureScheme;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use x509_cert::builder::Builder;
use x509_cert::der::asn1::{Any, BitString, ObjectIdentifier};
use x509_cert::der::{Decode, Document};
use x509_cert::spki::{self, AlgorithmIdentifierOwned, DynSignatureAlgorithmIdentifier, EncodePublicKey};

/// Each way to sign, with the name that a certificate has for it.
const ALGORITHMS: [(SignatureScheme, ObjectIdentifier); 4] = [
    (SignatureScheme::RSA_PKCS1_SHA256, ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.11")),
    (SignatureScheme::ECDSA_NISTP256_SHA256, ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.2")),
    (SignatureScheme::ECDSA_NISTP384_SHA384, ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.3")),
    (SignatureScheme::ECDSA_NISTP521_SHA512, ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.4")),
];

#[derive(Clone)]
pub(super) struct PublicKey(pub(super) Document);

pub(super) struct Signer {
    key: Box<dyn rustls::sign::Signer>,
    algorithm: ObjectIdentifier,
    pub(super) public_key: PublicKey,
}

impl Signer {
    pub(super) fn new(key_pem: &SecretString) -> Result<Self> {
        kkp_core::ensure_crypto_provider()?;
        let load = || {
            let der = PrivateKeyDer::from_pem_slice(key_pem.expose_secret().as_bytes()).ok()?;
            let key = CryptoProvider::get_default()?.key_provider.load_private_key(der).ok()?;
            let public_key = PublicKey(Document::from_der(&key.public_key()?).ok()?);
            let (key, algorithm) =
                ALGORITHMS.iter().find_map(|(scheme, name)| Some((key.choose_scheme(&[*scheme])?, *name)))?;
            Some(Self { key, algorithm, public_key })
        };
        let cause =
            "the crypto provider cannot sign with this key: it takes RSA from 2048 bits, P-256 and P-384";
        load().ok_or_else(|| Error::new(ErrorKind::Unsupported, cause))
    }

    pub(super) fn sign<B: Builder>(&self, mut builder: B) -> Option<B::Output> {
        let signature = self.key.sign(&builder.finalize(self).ok()?).ok()?;
        builder.assemble(BitString::from_bytes(&signature).ok()?, self).ok()
    }
}

impl EncodePublicKey for PublicKey {
    fn to_public_key_der(&self) -> spki::Result<Document> {
        Ok(self.0.clone())
    }
}

impl signature::Keypair for Signer {
    type VerifyingKey = PublicKey;

    fn verifying_key(&self) -> PublicKey {
        self.public_key.clone()
    }
}

impl DynSignatureAlgorithmIdentifier for Signer {
    fn signature_algorithm_identifier(&self) -> spki::Result<AlgorithmIdentifierOwned> {
        let is_rsa = self.key.scheme() == SignatureScheme::RSA_PKCS1_SHA256;
        Ok(AlgorithmIdentifierOwned { oid: self.algorithm, parameters: is_rsa.then(Any::null) })
    }
}
