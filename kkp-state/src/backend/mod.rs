//! The two ways in which kOps keeps its objects, behind two small traits. Rules live in the clientset.

pub(crate) mod files;
pub(crate) mod namespace;
pub(crate) mod rest;

use std::time::Duration;

use async_trait::async_trait;
use kkp_core::{Error, Recovery, Result};
use kube::core::Selector;

use crate::Listing;
use crate::vfs::VfsPath;

#[derive(Clone)]
pub(crate) enum Backend {
    Files(VfsPath),
    Rest(kube::Client),
}

/// Named objects of one kind. What it returns has a `resourceVersion`.
#[async_trait]
pub(crate) trait Shelf<T>: Send + Sync {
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
pub(crate) trait Blobs: Send + Sync {
    async fn names(&self) -> Result<Vec<String>>;

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Without `overwrite`, one that exists is `AlreadyExists`.
    async fn put(&self, name: &str, bytes: &[u8], overwrite: bool) -> Result<()>;

    async fn remove(&self, name: &str) -> Result<()>;
}

/// Paces a read-modify-write loop. The pauses are random, so that racing writers fall out of step.
#[derive(Default)]
pub(crate) struct Retries(u32);

impl Retries {
    /// Returns the error, unless another round may cure it.
    pub(crate) async fn after(&mut self, error: Error) -> Result<()> {
        self.0 += 1;
        if error.recovery() != Recovery::Reread || self.0 > 200 {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(crate::random()? % (4 << self.0.min(6)))).await;
        Ok(())
    }
}
