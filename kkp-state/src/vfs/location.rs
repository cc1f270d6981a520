//! Store URLs. The text of a path is taken as it stands: nothing in it is percent-decoded.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use kkp_core::{Error, Result};

pub(super) const LOCAL: &str = "file";
pub(super) const S3_FAMILY: [&str; 5] = ["s3", "do", "hos", "scw", "linode"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub(super) scheme: String,
    /// The bucket; `ACCOUNT/CONTAINER` on Azure; empty for a folder.
    pub(super) host: String,
    /// For a folder, the absolute path without its first slash.
    pub(super) key: String,
}

pub(super) fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { [folder, name].concat() } else { format!("{folder}/{name}") }
}

pub(crate) fn is_name(name: &str) -> bool {
    !["", ".", ".."].contains(&name) && !name.contains(|c: char| c == '/' || c == '\\' || c.is_control())
}

fn is_known_scheme(scheme: &str) -> bool {
    S3_FAMILY.contains(&scheme) || ["gs", "azureblob", "k8s", "memfs", "swift", LOCAL].contains(&scheme)
}

impl Location {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let url = url.trim_start_matches('\u{feff}').trim();
        let Some((scheme, rest)) = url.split_once("://") else {
            if let Some((scheme, _)) = url.split_once(':')
                && is_known_scheme(scheme)
            {
                return Err(Error::invalid(format!("the store URL needs two slashes: {scheme}://")));
            }
            return Self::local(url);
        };
        let scheme = scheme.to_ascii_lowercase();
        if scheme == LOCAL {
            return Self::local(rest);
        }
        if !scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)) {
            return Err(Error::invalid(
                "the store URL's scheme has a stray character, such as a quote or a space",
            ));
        }
        let names: Vec<_> = rest.split('/').filter(|name| !name.is_empty()).collect();
        let (depth, shape) = if scheme == "azureblob" { (2, "ACCOUNT/CONTAINER") } else { (1, "BUCKET") };
        let is_host = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        // The URL is not quoted: what is wrong with it may be a password or a signature.
        match names.split_at_checked(depth) {
            Some((host, key)) if !rest.starts_with('/') && host.iter().all(is_host) => {
                if rest.contains(['?', '#']) || !names.iter().all(|name| is_name(name)) {
                    return Err(Error::invalid(
                        "a store URL may have no query, fragment, backslash, control character, . or ..",
                    ));
                }
                Ok(Self { scheme, host: host.join("/"), key: key.join("/") })
            }
            _ => Err(Error::invalid(format!(
                "the store URL must be {scheme}://{shape}/PREFIX, without credentials or a port"
            ))),
        }
    }

    fn local(path: &str) -> Result<Self> {
        if path.is_empty() || path == "~" || path.starts_with("~/") {
            return Err(Error::invalid(
                "the store's path is empty or begins with ~, which only a shell expands",
            ));
        }
        let unusable = || Error::invalid("the store's path cannot be made absolute, or is not Unicode");
        let mut clean = PathBuf::new();
        for part in std::path::absolute(path).map_err(|_| unusable())?.components() {
            match part {
                Component::ParentDir => drop(clean.pop()),
                part => clean.push(part),
            }
        }
        let key = clean.to_str().ok_or_else(unusable)?.trim_start_matches('/').into();
        Ok(Self { scheme: LOCAL.into(), host: String::new(), key })
    }

    /// A form in which two spellings of one place are equal: links are resolved, and the S3 family is
    /// one scheme, since all of it goes to `S3_ENDPOINT`.
    pub(super) fn canonical(&self) -> Self {
        let mut place = self.clone();
        if S3_FAMILY.contains(&self.scheme.as_str()) {
            place.scheme = "s3".into();
        } else if self.scheme == LOCAL {
            let path = Path::new("/").join(&self.key);
            let real = path
                .ancestors()
                .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
            place.key = real.unwrap_or(path).to_string_lossy().trim_matches('/').into();
        }
        place
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme.as_str() {
            LOCAL => write!(f, "/{}", self.key),
            scheme => write!(f, "{scheme}://{}", joined(&self.host, &self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_splits_into_scheme_host_and_key() {
        for (url, expected) in [
            ("s3://state", ["s3", "state", ""]),
            (" S3://state//prod/ \n", ["s3", "state", "prod"]),
            ("gs://state/a%20b", ["gs", "state", "a%20b"]),
            ("azureblob://account/container/a/b", ["azureblob", "account/container", "a/b"]),
            ("file:///srv/old/../state", ["file", "", "srv/state"]),
            ("/srv/state/", ["file", "", "srv/state"]),
        ] {
            let location = Location::parse(url).unwrap();
            assert_eq!([location.scheme, location.host, location.key], expected, "{url}");
        }
    }

    #[test]
    fn a_malformed_url_says_what_is_wrong() {
        for (url, cause) in [
            ("s3:/state", "needs two slashes"),
            ("\"s3://state", "stray character"),
            ("s3://user:password@state", "without credentials or a port"),
            ("azureblob://account", "ACCOUNT/CONTAINER"),
            ("s3://state/../other", "no query, fragment"),
            ("~/state", "only a shell expands"),
        ] {
            let message = Location::parse(url).unwrap_err().to_string();
            assert!(message.contains(cause), "{url}: {message}");
        }
    }
}
