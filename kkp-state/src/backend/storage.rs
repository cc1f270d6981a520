//! The two traits that each back end implements: one for objects, one for byte strings.

use std::time::Duration;

use async_trait::async_trait;
use kkp_core::__private::api::{Backoff, ConflictRetries};
use kkp_core::__private::model;
use kkp_core::{Error, Result};
use kube::core::Selector;

use super::listing::Listing;
use crate::model::Document;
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

/// What is stored under a name.
pub(crate) enum Found<T> {
    /// An object, whose fields may have the wrong types.
    Object(T),
    /// A file that is no such object at all. It can only be replaced.
    Garbled {
        /// Has nothing but the file's name and version.
        stand_in: T,
        error: Error,
    },
}

impl<T> Found<T> {
    /// What an update is conditional on.
    pub(crate) fn object(&self) -> &T {
        match self {
            Self::Object(object) | Self::Garbled { stand_in: object, .. } => object,
        }
    }

    pub(crate) fn into_object(self) -> Result<T> {
        match self {
            Self::Object(object) => Ok(object),
            Self::Garbled { error, .. } => Err(error),
        }
    }
}

/// Refuses an object whose typed fields would read as unset, because their values have the wrong type.
pub(crate) fn well_typed<T: Document>(object: T) -> Result<T> {
    model::check_types(&object, "", object.subject())?;
    Ok(object)
}

/// Named objects of one kind. What it returns has a `resourceVersion`.
#[async_trait]
pub(crate) trait Storage<T: Document>: Send + Sync {
    async fn find(&self, name: &str) -> Result<Option<Found<T>>>;

    /// An object that can be read whole.
    async fn get(&self, name: &str) -> Result<Option<T>> {
        self.find(name).await?.map(|found| well_typed(found.into_object()?)).transpose()
    }

    /// The object in the form in which a write would hand it over.
    fn outgoing(&self, old: Option<&T>, new: &T) -> T;

    /// With the name that each is kept under. The selector is a hint: the caller filters too.
    async fn list(&self, selector: &Selector) -> Result<Listing<(String, T)>>;

    async fn create(&self, name: &str, object: &T) -> Result<T>;

    /// Conditional on `old`, which came from `get`. Equal content is not written.
    async fn update(&self, name: &str, old: &T, new: &T) -> Result<T>;

    async fn remove(&self, name: &str) -> Result<()>;

    /// What of `new` would be kept, if it took the place of `old`.
    async fn preview(&self, _name: &str, _old: &T, new: T) -> Result<T> {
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
