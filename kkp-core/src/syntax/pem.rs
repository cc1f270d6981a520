//! Certificates and keys in PEM, found as Go finds them.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::certificate::Certificate;

const BEGIN: &str = "-----BEGIN ";

/// Each block is read alone, so that a damaged one hides no other.
fn blocks<T: PemObject>(text: &str) -> impl Iterator<Item = T> {
    text.split(BEGIN).skip(1).filter_map(|block| T::from_pem_slice(format!("{BEGIN}{block}").as_bytes()).ok())
}

/// The certificates that can be read. Whatever else the text has is passed over.
pub(crate) fn certificates(text: &str) -> Vec<CertificateDer<'static>> {
    blocks::<CertificateDer<'_>>(text).filter(|der| Certificate::parse(der).is_some()).collect()
}

/// The first key that is not encrypted. Its content tells its format, whatever its label says.
pub(crate) fn private_key(text: &str) -> Option<PrivateKeyDer<'static>> {
    let labelled = blocks::<PrivateKeyDer<'_>>(text).next()?;
    PrivateKeyDer::try_from(labelled.secret_der().to_vec()).ok()
}
