//! Makes sure that rustls has a crypto provider, without adding one to the build.

use rustls::crypto::CryptoProvider;

use crate::error::{Error, ErrorKind, Result};

mod absent {
    #[allow(dead_code, reason = "unused when both providers are compiled in")]
    pub(super) fn default_provider() {}
}

trait Offer: Sized {
    fn offer(self) {}
}
impl Offer for () {}
impl Offer for CryptoProvider {
    fn offer(self) {
        // The first one wins, and so does one that the program installed.
        let _ = self.install_default();
    }
}

/// Installs a rustls crypto provider for the process, unless it has one.
///
/// kube and reqwest panic while building a client when no provider is installed and both or neither
/// of `aws-lc-rs` and `ring` are compiled in. This picks among those compiled in, in that order, and
/// fails with [`ErrorKind::Unsupported`] if there is none. The SDK calls it before it builds a client;
/// to choose yourself, install your provider before that.
#[allow(deprecated, unused_imports, clippy::wildcard_imports, clippy::unit_arg)]
pub fn ensure_crypto_provider() -> Result<()> {
    use {absent as aws_lc_rs, absent as ring};
    if CryptoProvider::get_default().is_none() {
        // No `cfg` shows another crate's features. This import shadows the stand-ins above with
        // whichever of the two modules rustls was built with.
        use rustls::crypto::*;
        aws_lc_rs::default_provider().offer();
        ring::default_provider().offer();
    }
    let advice = "no TLS crypto provider is compiled in: enable the feature `standalone`, \
                  or kube's `ring` or `aws-lc-rs`";
    CryptoProvider::get_default().map(drop).ok_or_else(|| Error::new(ErrorKind::Unsupported, advice))
}
