//! The two traits that each back end implements: one for objects, one for byte strings.

use std::time::Duration;

use async_trait::async_trait;
use kkp_core::__private::api::{Backoff, ConflictRetries};
use kkp_core::Result;
use kube::core::Selector;

use super::listing::Listing;
use crate::vfs::VfsPath;

/// What a write does if the name is taken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Overwrite,
    /// Fails with `AlreadyExists`.
    Fail,
}

/// Where a store is: below a path, or in a Kubernetes API (which kOps calls REST).
#[derive(Clone)]
pub(crate) enum Backend {
    Files(VfsPath),
    Rest(kube::Client),
}

/// Named objects of one kind. What it returns has a `resourceVersion`.
#[async_trait]
pub(crate) trait Storage<T>: Send + Sync {
    async fn get(&self, name: &str) -> Result<Option<T>>;

    /// With the name that each is kept under. The selector is a hint: the caller filters too.
    async fn list(&self, selector: &Selector) -> Result<Listing<(String, T)>>;

    async fn create(&self, name: &str, object: &T) -> Result<T>;

    /// Conditional on `old`, which came from `get`. Equal content is not written.
    async fn update(&self, name: &str, old: &T, new: &T) -> Result<T>;

    async fn remove(&self, name: &str) -> Result<()>;

    /// What of `new` would be kept, if it took the place of `old`.
    async fn preview(&self, _name: &str, _old: &T, new: T) -> Result<T>
    where
        T: Send + Sync + 'async_trait,
    {
        Ok(new)
    }
}

/// Named byte strings: secrets, or SSH keys.
#[async_trait]
pub(crate) trait BlobStorage: Send + Sync {
    async fn names(&self) -> Result<Vec<String>>;

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>>;

    async fn put(&self, name: &str, bytes: &[u8], if_exists: IfExists) -> Result<()>;

    async fn remove(&self, name: &str) -> Result<()>;
}

/// For a read-modify-write loop among many racing writers.
pub(crate) const WRITE_RETRIES: ConflictRetries = ConflictRetries::at_most(200)
    .with_pauses(Backoff::new(Duration::from_millis(8), Duration::from_millis(256)).with_full_jitter());
