//! The two certificates that the SDK issues: a keyset's authority, and an administrator's.

use std::time::{Duration, SystemTime};

use getrandom::rand_core::UnwrapErr;
use kkp_core::__private::syntax::names;
use kkp_core::{Error, ErrorKind, Result};
use num_bigint::BigInt;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};
use secrecy::{ExposeSecret, SecretString};
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{self, CertificateBuilder};
use x509_cert::der::Encode;
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectKeyIdentifier};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::SubjectPublicKeyInfoRef;
use x509_cert::time::Validity;

use super::signer::Signer;
use crate::model::{Document, Keypair, Keyset, fresh_id, pem};

const CLIENT_AUTHENTICATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.2");
/// For clocks that are behind.
const BACKDATING: Duration = Duration::from_secs(48 * 3600);
const TEN_YEARS: Duration = Duration::from_secs(3650 * 24 * 3600);

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: SecretString,
}

struct Profile {
    subject: Name,
    /// `None` makes a self-signed authority.
    issuer: Option<Name>,
}

impl Keypair {
    /// A new authority for the keyset with this name, as `kops create keypair` makes it: RSA 2048, self-signed,
    /// for ten years. The key is made off the async threads.
    pub async fn generate(keyset: &str) -> Result<Self> {
        names::check_name("Keyset", keyset)?;
        let key = generate_key().await?;
        let signer = Signer::new(&key)?;
        let serial = fresh_id()?;
        let profile = Profile { subject: name(&format!("serialNumber={serial},CN={keyset}"))?, issuer: None };
        Self::new(certify(profile, &serial, TEN_YEARS, &signer, &signer)?)?
            .with_private_key(key.expose_secret())
    }
}

/// Signed by the keyset's primary.
pub(crate) async fn issue_admin(authority: &Keyset, ttl: Duration) -> Result<Identity> {
    let primary =
        authority.primary().and_then(|primary| primary.parsed_certificate().zip(primary.private_key()));
    let (issuer, issuer_key) = primary
        .ok_or_else(|| Error::invalid(format!("{} has no primary with a key", authority.subject())))?;
    let issuer_key = Signer::new(&issuer_key).map_err(|error| error.with_context(authority.subject()))?;
    let key = generate_key().await?;
    let profile =
        Profile { subject: name("CN=kubecfg,O=system:masters")?, issuer: Some(issuer.subject().clone()) };
    Ok(Identity { certificate: certify(profile, &fresh_id()?, ttl, &Signer::new(&key)?, &issuer_key)?, key })
}

fn name(text: &str) -> Result<Name> {
    text.parse().map_err(|_| Error::invalid(format!("{text} cannot be a certificate's subject")))
}

async fn generate_key() -> Result<SecretString> {
    let generate = || {
        let key = rsa::PrivateKey::new(&mut UnwrapErr(getrandom::SysRng), 2048).ok()?;
        Some(key.to_pkcs8_pem(LineEnding::LF).ok()?.as_str().into())
    };
    let key = tokio::task::spawn_blocking(generate).await.ok().flatten();
    key.ok_or_else(|| Error::new(ErrorKind::Unavailable, "no RSA key could be generated"))
}

fn certify(
    profile: Profile,
    serial: &BigInt,
    lifetime: Duration,
    subject: &Signer,
    issuer: &Signer,
) -> Result<String> {
    let now = SystemTime::now();
    let validity = || {
        Some(Validity::new((now - BACKDATING).try_into().ok()?, now.checked_add(lifetime)?.try_into().ok()?))
    };
    let validity = validity().ok_or_else(|| Error::invalid("no certificate can last that long"))?;
    let build = || {
        let serial = SerialNumber::new(&serial.to_bytes_be().1).ok()?;
        let builder =
            CertificateBuilder::new(profile, serial, validity, subject.public_key.0.decode_msg().ok()?)
                .ok()?;
        issuer.sign(builder)?.to_der().ok()
    };
    let der = build().ok_or_else(|| Error::new(ErrorKind::Failed, "the certificate cannot be signed"))?;
    Ok(pem("CERTIFICATE", &der))
}

impl BuilderProfile for Profile {
    fn get_issuer(&self, subject: &Name) -> Name {
        self.issuer.as_ref().unwrap_or(subject).clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        key: SubjectPublicKeyInfoRef<'_>,
        _issuer_key: SubjectPublicKeyInfoRef<'_>,
        _body: &x509_cert::TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        let is_authority = self.issuer.is_none();
        let subject = &self.subject;
        let mut extensions = vec![
            (true, &BasicConstraints { ca: is_authority, path_len_constraint: None })
                .to_extension(subject, &[])?,
        ];
        if is_authority {
            extensions.push(
                (true, &KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign)).to_extension(subject, &[])?,
            );
            extensions.push((false, &SubjectKeyIdentifier::try_from(key)?).to_extension(subject, &[])?);
        } else {
            extensions
                .push((true, &KeyUsage(KeyUsages::DigitalSignature.into())).to_extension(subject, &[])?);
            extensions
                .push((false, &ExtendedKeyUsage(vec![CLIENT_AUTHENTICATION])).to_extension(subject, &[])?);
        }
        Ok(extensions)
    }
}
