//! A path in a store, with the deadline and size limit that apply to every back end.

use std::fmt;
use std::sync::Arc;

use kkp_core::__private::api::within;
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Result};

use super::interface::{Condition, Entry, File, Version, Vfs, WriteOptions};
use super::location::{Location, is_name, joined};
use super::settings::Settings;

const NO_CONDITIONAL_WRITES: &str =
    "the store cannot do conditional writes (`VfsContext::allow_unconditional_writes` goes on without)";

/// A file or folder in some store. It displays as kOps would write it in a `configBase`.
#[derive(Clone)]
pub struct VfsPath {
    location: Location,
    vfs: Arc<dyn Vfs>,
    pub(crate) settings: Arc<Settings>,
    staging_folder: Option<String>,
}

impl VfsPath {
    pub(super) fn new(location: Location, vfs: Arc<dyn Vfs>, settings: Arc<Settings>) -> Self {
        Self { location, vfs, settings, staging_folder: None }
    }

    /// The path below this one. `relative` is names joined by `/`, and cannot lead upwards.
    pub fn join(&self, relative: &str) -> Result<Self> {
        if !relative.split('/').all(is_name) {
            return Err(Error::invalid(format!(
                "{relative:?} is no path below {self}: it has an empty name, . or .., a backslash or a control character"
            )));
        }
        let mut below = self.clone();
        below.location.key = joined(&self.location.key, relative);
        Ok(below)
    }

    /// Like `join`, for a name that must not add a level.
    pub(crate) fn child(&self, name: &str) -> Result<Self> {
        if name.contains('/') {
            Err(Error::invalid(format!("the name {name:?} has a slash")))
        } else {
            self.join(name)
        }
    }

    /// Marks a cluster's folder. kOps reads only `default` in its `clusteraddons`, and still deletes it.
    pub(crate) fn as_cluster_folder(&self) -> Self {
        Self { staging_folder: Some(joined(&self.location.key, "clusteraddons")), ..self.clone() }
    }

    /// Where `other` lies below this path: empty if they are one place, and `None` if it is elsewhere.
    pub(crate) fn relative(&self, other: &Self) -> Option<String> {
        let above = self.location.canonical();
        let below = other.location.canonical();
        if above.scheme != below.scheme || above.host != below.host {
            return None;
        }
        let rest = below.key.strip_prefix(&above.key)?;
        if above.key.is_empty() || rest.is_empty() {
            Some(rest.into())
        } else {
            rest.strip_prefix('/').map(String::from)
        }
    }

    /// Whether the two are one place, or either lies in the other.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.relative(other).or_else(|| other.relative(self)).is_some()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.relative(other).is_some_and(|rest| rest.is_empty())
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        let mut above = self.clone();
        above.location.key = self.location.key.rsplit_once('/')?.0.into();
        Some(above)
    }

    pub(crate) fn name(&self) -> &str {
        self.location.key.rsplit('/').next().unwrap_or_default()
    }

    /// Whether files here outlive the process.
    pub fn is_durable(&self) -> bool {
        self.vfs.is_durable()
    }

    async fn call<T>(&self, verb: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        within(self.settings.timeout, work)
            .await
            .flatten()
            .map_err(|error| error.with_context(format_args!("cannot {verb} {self}")))
    }

    /// The file, or `None` if there is none.
    pub async fn read(&self) -> Result<Option<File>> {
        let limit = self.settings.limits.size;
        self.call("read", async {
            let file = self.vfs.read(&self.location.key, limit).await?;
            size::check_size(file.as_ref().map_or(0, |file| file.content.len()), limit).map(|()| file)
        })
        .await
    }

    /// Writes the file whole or not at all, if the condition holds.
    pub async fn write(&self, content: &[u8], condition: Condition) -> Result<Version> {
        self.call("write", async {
            size::check_size(content.len(), self.settings.limits.size)?;
            let options = self.write_options(condition);
            let is_conditional = options.condition != Condition::Always;
            match self.vfs.write(&self.location.key, content, &options).await {
                Err(error) if is_conditional && error.kind() == ErrorKind::Unsupported => {
                    if !self.settings.unconditional_writes {
                        return Err(error.with_context(NO_CONDITIONAL_WRITES));
                    }
                    self.check_then_write(content, &options.condition).await
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Stands in for a conditional write. A writer that comes between the two steps is overwritten.
    async fn check_then_write(&self, content: &[u8], condition: &Condition) -> Result<Version> {
        let key = &self.location.key;
        let present = self.vfs.read(key, self.settings.limits.size).await?;
        condition.check(present.as_ref().map(|file| &file.version))?;
        self.vfs.write(key, content, &self.write_options(Condition::Always)).await
    }

    fn write_options(&self, condition: Condition) -> WriteOptions {
        WriteOptions { condition, staging_folder: self.staging_folder.clone() }
    }

    /// Removes the file. It is no error if there is none.
    pub async fn remove(&self) -> Result<()> {
        self.call("remove", self.vfs.remove(&self.location.key)).await
    }

    /// What is directly in the folder, sorted. A missing folder is empty.
    pub async fn list(&self) -> Result<Vec<Entry>> {
        Ok(found(self.list_existing().await)?.unwrap_or_default())
    }

    /// A missing folder is an error, where the back end can tell.
    pub(crate) async fn list_existing(&self) -> Result<Vec<Entry>> {
        let mut entries = self.call("list", self.vfs.list(&self.location.key)).await?;
        entries.sort();
        Ok(entries)
    }

    /// The files at any depth, relative to the folder and sorted. A missing folder is empty.
    ///
    /// Other tools can leave keys that [`join`](Self::join) refuses, as with `//` or a tab. They are listed too.
    pub async fn list_tree(&self) -> Result<Vec<String>> {
        let mut files =
            found(self.call("list", self.vfs.list_tree(&self.location.key)).await)?.unwrap_or_default();
        files.sort();
        Ok(files)
    }
}

impl fmt::Display for VfsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

impl fmt::Debug for VfsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VfsPath({self})")
    }
}
