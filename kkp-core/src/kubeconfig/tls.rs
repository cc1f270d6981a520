//! The certificates and the key of a kubeconfig. What cannot be used is refused by the name of its field.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::config::{AuthInfo, Cluster};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use secrecy::ExposeSecret;

use crate::error::{Error, Result};
use crate::syntax::encoding::unbase64;
use crate::syntax::pem;
use crate::syntax::size::read_file;

#[derive(Clone)]
pub(crate) struct TlsSettings {
    /// Without any, the system's are trusted.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    pub(crate) identity: Option<Identity>,
    /// The name to ask for and to check, in place of the host's.
    pub(crate) server_name: Option<ServerName<'static>>,
}

/// A client certificate with its key.
#[derive(Clone)]
pub(crate) struct Identity {
    /// The client's own certificate comes first.
    pub(crate) chain: Vec<CertificateDer<'static>>,
    pub(crate) key: Arc<PrivateKeyDer<'static>>,
    /// Where the key came from, for errors.
    pub(crate) key_field: String,
}

/// The PEM text of a setting that is given inline or as a file.
struct Pem {
    field: String,
    bytes: Vec<u8>,
}

impl Pem {
    /// Inline data wins. As in client-go, an empty file counts as no setting.
    fn read(
        setting: &str,
        data: Option<&str>,
        file: Option<&str>,
        size_limit: usize,
    ) -> Result<Option<Self>> {
        let pem = match (data, file) {
            (Some(data), _) => {
                Self { field: format!("{setting}-data"), bytes: unbase64(data).unwrap_or_default() }
            }
            (None, Some(path)) => {
                let unreadable = |error: Error| {
                    Error::new(error.kind(), format!("the file in `{setting}` cannot be read"))
                };
                Self {
                    field: setting.into(),
                    bytes: read_file(path.as_ref(), size_limit).map_err(unreadable)?,
                }
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(pem).filter(|pem| !pem.bytes.is_empty()))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let certificates = pem::certificates(&String::from_utf8_lossy(&self.bytes));
        if certificates.is_empty() {
            return Err(Error::invalid(format!("`{}` holds no certificate in PEM", self.field)));
        }
        Ok(certificates)
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>> {
        pem::private_key(&String::from_utf8_lossy(&self.bytes)).ok_or_else(|| {
            Error::invalid(format!("`{}` holds no private key in PEM, or only an encrypted one", self.field))
        })
    }
}

impl TlsSettings {
    /// This also puts an authority's file inline, since kubeconfigs made from this one are used on other hosts.
    pub(super) fn read(cluster: &mut Cluster, user: &AuthInfo, size_limit: usize) -> Result<Self> {
        let file = cluster.certificate_authority.take();
        let authority = Pem::read(
            "certificate-authority",
            cluster.certificate_authority_data.as_deref(),
            file.as_deref(),
            size_limit,
        )?;
        cluster.certificate_authority_data = authority.as_ref().map(|pem| BASE64_STANDARD.encode(&pem.bytes));
        let server_name = cluster.tls_server_name.clone().map(ServerName::try_from).transpose();
        Ok(Self {
            authorities: authority.map_or(Ok(Vec::new()), |pem| pem.certificates())?,
            identity: identity(user, size_limit)?,
            server_name: server_name
                .map_err(|_| Error::invalid("`tls-server-name` is no host name or address"))?,
        })
    }

    /// The name under which a server or proxy at this URL is known in TLS.
    pub(crate) fn name_for(&self, url: &Uri) -> Option<ServerName<'static>> {
        let host = url.host()?.trim_matches(['[', ']']);
        self.server_name.clone().or_else(|| host.to_owned().try_into().ok())
    }
}

/// As in client-go, a key without a certificate is passed over.
fn identity(user: &AuthInfo, size_limit: usize) -> Result<Option<Identity>> {
    let certificate = Pem::read(
        "client-certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
        size_limit,
    )?;
    let Some(certificate) = certificate else { return Ok(None) };
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let Some(key) = Pem::read("client-key", key_data, user.client_key.as_deref(), size_limit)? else {
        return Err(Error::invalid(format!(
            "`{}` needs `client-key-data` or `client-key`",
            certificate.field
        )));
    };
    Ok(Some(Identity {
        chain: certificate.certificates()?,
        key: Arc::new(key.private_key()?),
        key_field: key.field,
    }))
}
