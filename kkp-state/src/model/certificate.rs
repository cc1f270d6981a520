//! A certificate in PEM, and whether Go can parse it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, Result};
use num_bigint::{BigInt, Sign};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::Decode;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, SubjectAltName};
use x509_cert::name::Name;

#[derive(Clone)]
pub(crate) struct Certificate {
    pub(super) der: CertificateDer<'static>,
    parsed: Box<CertificateInner<Raw>>,
}

pub(crate) fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

impl Certificate {
    /// The first certificate in a file.
    pub(crate) fn from_pem(pem: &[u8]) -> Result<Self> {
        let malformed = || Error::invalid("the certificate is not an X.509 certificate in PEM");
        let der =
            CertificateDer::from_pem_slice(encoding::decode(pem)?.as_bytes()).map_err(|_| malformed())?;
        let parsed = CertificateInner::from_der(&der).map_err(|_| malformed())?;
        Ok(Self { der, parsed: Box::new(parsed) })
    }

    pub(super) fn to_pem(&self) -> String {
        pem("CERTIFICATE", &self.der)
    }

    pub(super) fn serial(&self) -> BigInt {
        BigInt::from_signed_bytes_be(self.parsed.tbs_certificate().serial_number().as_bytes())
    }

    pub(crate) fn subject(&self) -> &Name {
        self.parsed.tbs_certificate().subject()
    }

    pub(super) fn expiry(&self) -> Timestamp {
        Timestamp::try_from(self.parsed.tbs_certificate().validity().not_after.to_system_time())
            .unwrap_or(Timestamp::MAX)
    }

    /// Why Go would not parse it. kOps then takes its whole keyset for absent, and overwrites it.
    pub(super) fn refusal_by_go(&self) -> Option<&'static str> {
        let body = self.parsed.tbs_certificate();
        let extensions = body.extensions().map_or(&[][..], Vec::as_slice);
        let distinct: BTreeSet<_> = extensions.iter().map(|extension| extension.extn_id).collect();
        if self.serial().sign() == Sign::Minus {
            return Some("its serial number is negative");
        }
        if body.signature() != self.parsed.signature_algorithm() {
            return Some("it names two different signature algorithms");
        }
        if distinct.len() < extensions.len() {
            return Some("it has an extension twice");
        }
        extensions.iter().find_map(refusal_of_extension)
    }
}

fn refusal_of_extension(extension: &Extension) -> Option<&'static str> {
    let value = extension.extn_value.as_bytes();
    let is_odd_address = |name: &GeneralName| matches!(name, GeneralName::IpAddress(address) if ![4, 16].contains(&address.as_bytes().len()));
    match extension.extn_id {
        SubjectAltName::OID => match SubjectAltName::from_der(value) {
            Ok(names) => names
                .0
                .iter()
                .any(is_odd_address)
                .then_some("it names an IP address of neither 4 nor 16 bytes"),
            Err(_) => Some("its alternative names are malformed"),
        },
        BasicConstraints::OID if !value.starts_with(&[0x30]) => Some("its basic constraints are malformed"),
        ExtendedKeyUsage::OID if ExtendedKeyUsage::from_der(value).is_err() => {
            Some("its key usages are malformed")
        }
        _ => None,
    }
}
