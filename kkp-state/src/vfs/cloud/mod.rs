//! The built-in buckets, on `object_store` with our own transport and signing primitives.

#[cfg(feature = "aws-config")]
mod aws_profile;
#[cfg(feature = "azure")]
pub(super) mod azure;
mod crypto;
#[cfg(feature = "gcs")]
pub(super) mod gcs;
#[cfg(feature = "s3")]
pub(super) mod s3;
#[cfg(feature = "s3")]
mod s3_settings;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kkp_core::{Error, ErrorKind, Result};
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use super::context::Settings;
use super::{Entry, File, ObjectStoreVfs, Version, Vfs, WriteOptions};

/// What differs between the clouds.
#[async_trait]
trait Cloud: Send + Sync + 'static {
    async fn bucket(&self) -> Result<&ObjectStoreVfs>;

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        self.bucket().await?.put(key, content, &options.condition).await
    }
}

struct CloudVfs<C>(C);

#[async_trait]
impl<C: Cloud> Vfs for CloudVfs<C> {
    async fn read(&self, key: &str, size_limit: usize) -> Result<Option<File>> {
        self.0.bucket().await?.read(key, size_limit).await
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        self.0.write(key, content, options).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.0.bucket().await?.list(folder).await
    }

    async fn remove(&self, key: &str) -> Result<()> {
        self.0.bucket().await?.remove(key).await
    }

    async fn list_tree(&self, folder: &str) -> Result<Vec<String>> {
        self.0.bucket().await?.list_tree(folder).await
    }
}

fn marking(store: impl ObjectStore) -> ObjectStoreVfs {
    let mut vfs = ObjectStoreVfs::new(Arc::new(store));
    vfs.marks_writes = true;
    vfs
}

fn retry() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(3),
        base: 2.0,
    };
    RetryConfig { backoff, max_retries: 4, retry_timeout: Duration::from_secs(30) }
}

/// The builder's own error is dropped, since it can quote a key file.
fn unusable(what: &str) -> impl Fn(object_store::Error) -> Error {
    move |_| Error::invalid(format!("{what} are malformed or cannot be read"))
}

fn no_credentials(cloud: &str, ways: &str) -> Error {
    let switch = "or opt in to the instance's own identity with `VfsContext::allow_instance_metadata`";
    Error::new(ErrorKind::Denied, format!("no {cloud} credentials: {ways}, {switch}"))
}

impl Settings {
    /// A variable without the white space that a file or a paste leaves around it. Empty is unset.
    fn variable(&self, name: &str) -> Option<&str> {
        self.environment
            .get(name)
            .map(|value| value.trim_start_matches('\u{feff}').trim())
            .filter(|value| !value.is_empty())
    }

    /// A variable that goes into a header.
    #[cfg(any(feature = "s3", feature = "azure"))]
    fn word(&self, name: &str) -> Result<Option<&str>> {
        match self.variable(name) {
            Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => Err(Error::invalid(
                format!("{name} has a space, a line break or a non-ASCII character inside"),
            )),
            value => Ok(value),
        }
    }

    /// A URL without its last slash. A bare host means HTTPS.
    fn endpoint(&self, name: &str) -> Result<Option<String>> {
        let Some(given) = self.variable(name) else { return Ok(None) };
        let url =
            url::Url::parse(&if given.contains("://") { given.into() } else { format!("https://{given}") })
                .ok()
                .filter(|url| {
                    let is_plain = url.username().is_empty()
                        && url.password().is_none()
                        && url.query().is_none()
                        && url.fragment().is_none();
                    is_plain
                        && ["http", "https"].contains(&url.scheme())
                        && url.as_str().parse::<http::Uri>().is_ok()
                });
        let url = url.ok_or_else(|| {
            Error::invalid(format!("{name} must be an http or https URL, without credentials or a query"))
        })?;
        Ok(Some(url.as_str().trim_end_matches('/').into()))
    }
}
