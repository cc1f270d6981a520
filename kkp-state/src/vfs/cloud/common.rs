//! What the clouds share: the adapter to `Vfs`, retries and errors.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kkp_core::{Error, ErrorKind, Result};
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use crate::recent_writes::RecentWrites;
use crate::vfs::bucket::ObjectStoreVfs;
use crate::vfs::interface::{Entry, File, Version, Vfs, WriteOptions};

/// What differs between the clouds.
#[async_trait]
pub(super) trait Cloud: Send + Sync + 'static {
    async fn bucket(&self) -> Result<&ObjectStoreVfs>;

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        self.bucket().await?.put(key, content, &options.condition, &RecentWrites::default()).await
    }
}

pub(super) struct CloudVfs<C>(pub(super) C);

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

pub(super) fn with_write_ids(store: impl ObjectStore) -> ObjectStoreVfs {
    let mut vfs = ObjectStoreVfs::new(Arc::new(store));
    vfs.sees_transport = true;
    vfs
}

/// How long a throttled or failing request is repeated.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn retry() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(2),
        base: 2.0,
    };
    RetryConfig { backoff, max_retries: 100, retry_timeout: PATIENCE }
}

/// The builder's own error is dropped, since it can quote a key file.
pub(super) fn unusable(what: &str) -> impl Fn(object_store::Error) -> Error {
    move |_| Error::invalid(format!("{what} are malformed or cannot be read"))
}

pub(super) fn no_credentials(cloud: &str, ways: &str) -> Error {
    let switch = "or opt in to the instance's own identity with `VfsContext::allow_instance_metadata`";
    Error::new(ErrorKind::Denied, format!("no {cloud} credentials: {ways}, {switch}"))
}
