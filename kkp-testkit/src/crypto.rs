//! Finds a rustls provider without choosing one: the kit cannot see which features rustls has.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

use crate::error::{Error, Result};

/// Stands in for a provider module that rustls was built without.
mod absent {
    pub(super) fn default_provider() {}
}

/// Installs a provider unless one is set, and does nothing for the `()` of a stand-in.
trait InstallIfPresent: Sized {
    fn install_if_present(self) {}
}
impl InstallIfPresent for () {}
impl InstallIfPresent for CryptoProvider {
    fn install_if_present(self) {
        let _ = self.install_default();
    }
}

/// The process's crypto provider, installing one that is compiled in if none is set.
#[allow(deprecated, unused_imports, clippy::wildcard_imports, clippy::unit_arg)]
pub(crate) fn provider() -> Result<&'static Arc<CryptoProvider>> {
    use {absent as aws_lc_rs, absent as ring};
    {
        // Shadows the stand-ins above with whichever providers rustls was built with.
        use rustls::crypto::*;
        aws_lc_rs::default_provider().install_if_present();
        ring::default_provider().install_if_present();
    }
    let advice = "no TLS crypto provider is compiled in: enable kkp-testkit's feature `standalone`";
    CryptoProvider::get_default().ok_or_else(|| Error::new(advice))
}
