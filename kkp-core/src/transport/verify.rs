//! Checks a server's certificate against a kubeconfig's authorities, by the rules of Go's `crypto/x509`.
//!
//! rustls' own verifier differs both ways. It refuses a server certificate that is itself listed, or that
//! is marked as an authority. And it trusts a listed certificate that has expired or may not sign.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::syntax::certificate::Certificate;

/// A server could otherwise send certificates that make the search for a chain take very long.
const MOST_SIGNATURE_CHECKS: usize = 100;

#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) authorities: Vec<CertificateDer<'static>>,
    pub(super) provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(server)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        let own = Certificate::parse(server).ok_or(CertificateError::BadEncoding)?;
        let seconds = now.as_secs().try_into().ok();
        let now_stamp = seconds
            .and_then(|seconds| Timestamp::from_second(seconds).ok())
            .ok_or(Error::FailedToGetCurrentTime)?;
        let authorities = parse_all(&self.authorities);
        let offered = parse_all(intermediates);
        let mut search = ChainSearch {
            authorities: &authorities,
            offered: &offered,
            algorithms,
            now: now_stamp,
            checks: 0,
        };
        let chain = search.chain_of(&own)?;
        // Constraints on names and policies are left to rustls, which then checks the whole chain again.
        if let [_, issuers @ .., root] = &chain[..]
            && issuers.iter().chain([root]).any(|issuer| issuer.extensions.has_constraints)
        {
            let mut roots = RootCertStore::empty();
            roots.add(root.der.into())?;
            let issuers: Vec<_> = issuers.iter().map(|issuer| issuer.der.into()).collect();
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &issuers, now, algorithms)?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

fn parse_all<'a>(all: &'a [CertificateDer<'_>]) -> Vec<Certificate<'a>> {
    all.iter().filter_map(|der| Certificate::parse(der)).collect()
}

/// From the server's certificate up to a listed one.
type Chain<'a> = Vec<&'a Certificate<'a>>;

struct ChainSearch<'a> {
    authorities: &'a [Certificate<'a>],
    /// What the server sent besides its own certificate.
    offered: &'a [Certificate<'a>],
    algorithms: &'a [&'static dyn SignatureVerificationAlgorithm],
    now: Timestamp,
    checks: usize,
}

impl<'a> ChainSearch<'a> {
    fn chain_of(&mut self, server: &'a Certificate<'a>) -> Result<Chain<'a>, Error> {
        self.check_usable(server)?;
        self.complete(&[server], server)
    }

    /// Extends a chain that ends in `last`. If no issuer leads anywhere, the error is the last one's.
    fn complete(
        &mut self,
        chain: &[&'a Certificate<'a>],
        last: &Certificate<'_>,
    ) -> Result<Chain<'a>, Error> {
        if self.authorities.iter().any(|authority| authority.der == last.der) {
            return Ok(chain.to_vec());
        }
        let mut failure = CertificateError::UnknownIssuer.into();
        let listed = self.authorities.iter().map(|authority| (authority, Standing::Listed));
        let offered = self.offered.iter().map(|intermediate| (intermediate, Standing::Offered));
        for (issuer, standing) in listed.chain(offered) {
            if issuer.subject != last.issuer || chain.iter().any(|link| link.der == issuer.der) {
                continue;
            }
            let longer = [chain, &[issuer]].concat();
            let completed = self
                .check_signature(last, issuer)
                .and_then(|()| check_may_issue(issuer, standing, chain.len() - 1))
                .and_then(|()| self.check_usable(issuer))
                .and_then(|()| self.complete(&longer, issuer));
            match completed {
                Ok(chain) => return Ok(chain),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// What every certificate of a chain must be.
    fn check_usable(&self, certificate: &Certificate<'_>) -> Result<(), Error> {
        let fault = if self.now < certificate.not_before {
            format!("is not valid before {}", certificate.not_before)
        } else if self.now > certificate.not_after {
            format!("expired at {}", certificate.not_after)
        } else if certificate.extensions.forbids_serving {
            "is not meant for servers".into()
        } else if certificate.extensions.has_unknown_critical {
            "has a critical extension that is unknown".into()
        } else {
            return Ok(());
        };
        Err(Error::General(format!("a certificate in the server's chain {fault}")))
    }

    fn check_signature(
        &mut self,
        certificate: &Certificate<'_>,
        issuer: &Certificate<'_>,
    ) -> Result<(), Error> {
        self.checks += 1;
        if self.checks > MOST_SIGNATURE_CHECKS {
            return Err(CertificateError::UnknownIssuer.into());
        }
        let algorithm = self.algorithms.iter().find(|algorithm| {
            *algorithm.signature_alg_id() == *certificate.signature_algorithm
                && *algorithm.public_key_alg_id() == *issuer.key.algorithm
        });
        let Some(algorithm) = algorithm.filter(|_| !issuer.key.is_short_rsa()) else {
            return Err(Error::General(format!(
                "cannot check a signature in the server's chain: {}",
                issuer.key.advice()
            )));
        };
        let checked = algorithm.verify_signature(issuer.key.bytes, certificate.signed, certificate.signature);
        checked.map_err(|_| CertificateError::BadSignature.into())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Listed,
    Offered,
}

/// A certificate from before version 3 cannot say that it is an authority, so being listed says it.
fn check_may_issue(
    issuer: &Certificate<'_>,
    standing: Standing,
    intermediates_below: usize,
) -> Result<(), Error> {
    let extensions = &issuer.extensions;
    let is_authority = extensions.is_authority || (standing == Standing::Listed && !issuer.is_version_3);
    if !is_authority || extensions.forbids_signing_certificates {
        return Err(Error::General("an issuer in the server's chain is no certificate authority".into()));
    }
    if extensions.path_limit.is_some_and(|limit| intermediates_below > limit) {
        return Err(Error::General("the server's chain is longer than its authority allows".into()));
    }
    Ok(())
}
