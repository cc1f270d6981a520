//! Finds a binary: in a folder that the user names, else in the cache, else by a download.

use std::env;
use std::path::PathBuf;

use super::packages::Package;
use crate::error::{Error, Result};

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn cache() -> Result<PathBuf> {
    folder_in("XDG_CACHE_HOME")
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .map(|root| root.join("kkp-testkit"))
        .ok_or_else(|| Error::new("no folder to cache the test servers in: set XDG_CACHE_HOME"))
}

impl Package {
    /// The path of one of the package's binaries.
    #[cfg_attr(not(feature = "download"), expect(clippy::unused_async))]
    pub(crate) async fn binary(&'static self, name: &str) -> Result<PathBuf> {
        let named = ["KKP_TESTKIT_ASSETS", "KUBEBUILDER_ASSETS"].into_iter().filter_map(folder_in);
        if let Some(found) = named.map(|folder| folder.join(name)).find(|path| path.is_file()) {
            return Ok(found);
        }
        let home = cache()?.join(&self.sha256[..16]);
        let cached = home.join("bin").join(name);
        #[cfg(feature = "download")]
        if cfg!(all(target_os = "linux", target_arch = "x86_64")) && !home.exists() {
            super::download::install(self, home).await?;
        }
        if cached.is_file() {
            return Ok(cached);
        }
        Err(Error::new(format!(
            "`{name}` was not found: put it (tested: {}) in a folder and name that in KKP_TESTKIT_ASSETS. \
             On Linux x86-64, kkp-testkit's feature `download` fetches it",
            self.file
        )))
    }
}
