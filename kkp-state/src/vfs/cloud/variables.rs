//! Reads the environment variables that configure a bucket.

use kkp_core::{Error, Result};

use crate::vfs::settings::Settings;

impl Settings {
    /// A variable without the white space that a file or a paste leaves around it. Empty is unset.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment
            .get(name)
            .map(|value| value.trim_start_matches('\u{feff}').trim())
            .filter(|value| !value.is_empty())
    }

    /// A variable that goes into a header.
    #[cfg(any(feature = "s3", feature = "azure"))]
    pub(super) fn header_value(&self, name: &str) -> Result<Option<&str>> {
        match self.variable(name) {
            Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => Err(Error::invalid(
                format!("{name} has a space, a line break or a non-ASCII character inside"),
            )),
            value => Ok(value),
        }
    }

    /// A URL without its last slash. A bare host means HTTPS.
    #[cfg(any(feature = "s3", feature = "azure"))]
    pub(super) fn endpoint(&self, name: &str) -> Result<Option<String>> {
        self.endpoint_or_host(name, "https")
    }

    /// A URL without its last slash. A bare host gets this scheme.
    pub(super) fn endpoint_or_host(&self, name: &str, scheme: &str) -> Result<Option<String>> {
        let Some(given) = self.variable(name) else { return Ok(None) };
        let absolute = if given.contains("://") { given.into() } else { format!("{scheme}://{given}") };
        let url = url::Url::parse(&absolute).ok().filter(is_plain_http);
        let url = url.ok_or_else(|| {
            Error::invalid(format!("{name} must be an http or https URL, without credentials or a query"))
        })?;
        Ok(Some(url.as_str().trim_end_matches('/').into()))
    }
}

fn is_plain_http(url: &url::Url) -> bool {
    ["http", "https"].contains(&url.scheme())
        && url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none()
        && url.as_str().parse::<http::Uri>().is_ok()
}
