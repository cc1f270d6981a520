//! The trait that a file back end implements, and the types in its signatures.

use std::fmt;

use async_trait::async_trait;
use kkp_core::{Error, ErrorKind, Result};

use super::location::joined;

/// A place that keeps files. Register one with [`VfsContext::with_scheme`](super::VfsContext::with_scheme).
///
/// A key is names joined by `/`, with no empty name, `.` or `..`; the empty key is the top folder.
/// Folders exist only through the files in them. Check yours with the `conformance` module.
#[async_trait]
pub trait Vfs: Send + Sync {
    /// A file, or `None` if there is none. Refuse one of more than `size_limit` bytes without loading it.
    async fn read(&self, key: &str, size_limit: usize) -> Result<Option<File>>;

    /// Writes a file whole or not at all, if the condition holds at that instant.
    ///
    /// [`Condition::check`] gives the error for one that does not. A back end that cannot make the
    /// check and the write one step fails with [`ErrorKind::Unsupported`].
    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version>;

    /// What is directly in a folder. A missing one is empty, or [`ErrorKind::NotFound`].
    async fn list(&self, folder: &str) -> Result<Vec<Entry>>;

    /// Removes a file. It is no error if there is none.
    async fn remove(&self, key: &str) -> Result<()>;

    /// The files at any depth, relative to the folder. By default this walks [`list`](Self::list).
    async fn list_tree(&self, folder: &str) -> Result<Vec<String>> {
        let mut files = Vec::new();
        let mut unvisited = vec![String::new()];
        while let Some(inner) = unvisited.pop() {
            for entry in self.list(&joined(folder, &inner)).await? {
                match entry {
                    Entry::File(name) => files.push(joined(&inner, &name)),
                    Entry::Folder(name) => unvisited.push(joined(&inner, &name)),
                }
            }
        }
        Ok(files)
    }

    /// Whether files outlive the process. By default they do.
    fn is_durable(&self) -> bool {
        true
    }
}

/// One state of a file, such as an entity tag. Only the back end that made it can interpret it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub(super) String);

impl Version {
    /// A version with this text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A file as it was read. `Debug` hides the content.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// Its bytes.
    pub content: Vec<u8>,
    /// Its version.
    pub version: Version,
}

impl File {
    /// A file with this content and version.
    pub fn new(content: Vec<u8>, version: Version) -> Self {
        Self { content, version }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("size", &self.content.len()).finish_non_exhaustive()
    }
}

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// A file.
    File(String),
    /// A folder.
    Folder(String),
}

/// What must be so for a write to happen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Nothing: the file is created or overwritten.
    Always,
    /// There is no such file; else [`ErrorKind::AlreadyExists`].
    Absent,
    /// The file exists at this version; else [`ErrorKind::Conflict`].
    Unchanged(Version),
}

impl Condition {
    /// Tests the condition against the file's present version, if it has one.
    pub fn check(&self, present: Option<&Version>) -> Result<()> {
        match self {
            Self::Absent if present.is_some() => Err(self.unmet()),
            Self::Unchanged(expected) if present != Some(expected) => Err(self.unmet()),
            _ => Ok(()),
        }
    }

    /// The error for a write that this condition stopped.
    pub(super) fn unmet(&self) -> Error {
        match self {
            Self::Absent => Error::new(ErrorKind::AlreadyExists, "it exists already"),
            _ => Error::new(ErrorKind::Conflict, "it was changed or removed since it was read"),
        }
    }
}

/// How a [`Vfs`] is to write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriteOptions {
    /// What must be so.
    pub condition: Condition,
    /// A folder in which a temporary file would not disturb kOps, for back ends that need one.
    pub staging_folder: Option<String>,
}

impl From<Condition> for WriteOptions {
    fn from(condition: Condition) -> Self {
        Self { condition, staging_folder: None }
    }
}
