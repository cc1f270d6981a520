//! Any `ObjectStore` as a back end.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{TryFutureExt, TryStreamExt};
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Recovery, Result};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, UpdateVersion};

use super::exchange::{Observed, observed};
use super::interface::{Condition, Entry, File, Version, Vfs, WriteOptions};
use crate::recent_writes::RecentWrites;

/// The version of a write that others have followed already. No file has it.
const SUPERSEDED: &str = "superseded";

/// The object metadata that holds the [`RecentWrites`].
const WRITES: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("kkpwrite"));

/// A file's metadata.
pub(super) struct Head {
    pub(super) version: Version,
    pub(super) writes: RecentWrites,
}

/// A [`Vfs`] over an `ObjectStore` that you have configured, for
/// [`VfsContext::with_scheme`](super::VfsContext::with_scheme).
///
/// A write whose condition does not hold is `AlreadyExists` or `Conflict`. If the store cannot check
/// conditions, it is `Unsupported`.
///
/// If the store repeats a write that had landed, that is recognised by the object's metadata. A store that
/// keeps no metadata should therefore not retry writes.
///
/// ```
/// use std::sync::Arc;
///
/// use kkp_state::object_store::memory::InMemory;
/// use kkp_state::vfs::{Condition, ObjectStoreVfs, VfsContext};
///
/// # #[tokio::main] async fn main() -> kkp_state::Result<()> {
/// let context = VfsContext::new()
///     .with_scheme("mine", |_bucket| Ok(Arc::new(ObjectStoreVfs::new(Arc::new(InMemory::new())))));
/// context.path("mine://state/note")?.write(b"hello", Condition::Absent).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ObjectStoreVfs {
    store: Arc<dyn ObjectStore>,
    /// Whether the transport tells of lost replies. A user's store may repeat a write and say nothing.
    pub(super) sees_transport: bool,
}

impl ObjectStoreVfs {
    /// A back end whose keys are this store's paths.
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, sees_transport: false }
    }

    /// A file's metadata, or `None` if there is no such file.
    pub(super) async fn head(&self, key: &str) -> Result<Option<Head>> {
        let options = GetOptions::new().with_head(true);
        let reply = found(observed(self.store.get_opts(&path(key)?, options)).await.result)?;
        Ok(reply.map(|reply| Head {
            version: version(reply.meta.e_tag, reply.meta.version),
            writes: reply.attributes.get(&WRITES).map(|text| RecentWrites::parse(text)).unwrap_or_default(),
        }))
    }

    /// `earlier` are the writes of the version that this one replaces, as far as they are known.
    pub(super) async fn put(
        &self,
        key: &str,
        content: &[u8],
        condition: &Condition,
        earlier: &RecentWrites,
    ) -> Result<Version> {
        let writes = earlier.with_new_write()?;
        let mut put = self.send(key, content, condition, Some(&writes)).await?;
        let is_unsupported = put.result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported);
        if is_unsupported && !self.sees_transport {
            // It may be the metadata that the store refuses.
            put = self.send(key, content, condition, None).await?;
        }
        let error = match put.result {
            Ok(version) => return Ok(version),
            Err(error) => error,
        };

        let is_conflict = error.recovery() == Recovery::Reread;
        let may_have_landed = if self.sees_transport { put.is_unclear } else { is_conflict };
        if !may_have_landed {
            return Err(if is_conflict { condition.unmet() } else { error });
        }
        match self
            .head(key)
            .await
            .map(|head| Some((head.as_ref()?.writes.writes_since(&writes)?, head?.version)))
        {
            Ok(Some((0, version))) => Ok(version),
            Ok(Some(_)) => Ok(Version::new(SUPERSEDED)),
            _ if !is_conflict => Err(error),
            Ok(None) if !self.sees_transport => Err(condition.unmet()),
            // It may have been written and then overwritten by kOps, so a blind retry could apply it twice.
            _ => Err(Error::new(
                ErrorKind::Unavailable,
                "it is unknown whether the write was applied: read it again",
            )),
        }
    }

    async fn send(
        &self,
        key: &str,
        content: &[u8],
        condition: &Condition,
        writes: Option<&RecentWrites>,
    ) -> Result<Observed<Version>> {
        let mut options = PutOptions::from(put_mode(condition)?);
        if let Some(writes) = writes {
            options.attributes.insert(WRITES, writes.to_string().into());
        }
        let path = path(key)?;
        let put = self.store.put_opts(&path, content.to_vec().into(), options);
        Ok(observed(put.map_ok(|reply| version(reply.e_tag, reply.version))).await)
    }

    /// Checks a condition ahead of the write, and returns the writes that the file has had.
    ///
    /// MinIO lets `If-Match` revive a deleted key. This leaves one round trip in which it can.
    pub(super) async fn check(&self, key: &str, condition: &Condition) -> Result<RecentWrites> {
        let head = self.head(key).await?;
        condition.check(head.as_ref().map(|head| &head.version))?;
        Ok(head.map(|head| head.writes).unwrap_or_default())
    }
}

/// What the keys below a folder begin with.
fn prefix_of(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| Error::invalid("the name is not fit for a bucket"))
}

/// The entity tag, then a space and the generation if the store has generations.
fn version(tag: Option<String>, generation: Option<String>) -> Version {
    let tag = tag.unwrap_or_default();
    match generation {
        Some(generation) => Version(format!("{tag} {generation}")),
        None => Version(tag),
    }
}

fn put_mode(condition: &Condition) -> Result<PutMode> {
    let expected = match condition {
        Condition::Always => return Ok(PutMode::Overwrite),
        Condition::Absent => return Ok(PutMode::Create),
        Condition::Unchanged(expected) => expected.as_str(),
    };
    let (tag, generation) = match expected.split_once(' ') {
        Some((tag, generation)) => (tag, Some(generation.into())),
        None => (expected, None),
    };
    if tag.is_empty() || !tag.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(condition.unmet());
    }
    Ok(PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: generation }))
}

#[async_trait]
impl Vfs for ObjectStoreVfs {
    async fn read(&self, key: &str, size_limit: usize) -> Result<Option<File>> {
        let Some(reply) = found(observed(self.store.get(&path(key)?)).await.result)? else { return Ok(None) };
        let size = usize::try_from(reply.meta.size).unwrap_or(usize::MAX);
        size::check_size(size, size_limit)?;
        let version = version(reply.meta.e_tag.clone(), reply.meta.version.clone());
        let mut content = Vec::with_capacity(size);
        let mut chunks = reply.into_stream();
        while let Some(chunk) = observed(chunks.try_next()).await.result? {
            size::check_size(content.len() + chunk.len(), size_limit)?;
            content.extend_from_slice(&chunk);
        }
        Ok(Some(File { content, version }))
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        let earlier = match &options.condition {
            unchanged @ Condition::Unchanged(_) => self.check(key, unchanged).await?,
            _ => RecentWrites::default(),
        };
        self.put(key, content, &options.condition, &earlier).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let prefix = prefix_of(folder);
        let folder = path(folder)?;
        let Observed { result, odd_keys, .. } = observed(self.store.list_with_delimiter(Some(&folder))).await;
        let listed = result?;
        let name = |path: &Path| path.filename().filter(|_| *path != folder).map(String::from);
        let odd_entry = |name: &str| {
            if name.ends_with('/') { Entry::Folder(name.into()) } else { Entry::File(name.into()) }
        };

        let mut entries: Vec<_> =
            listed.objects.iter().filter_map(|object| name(&object.location)).map(Entry::File).collect();
        entries.extend(listed.common_prefixes.iter().filter_map(name).map(Entry::Folder));
        entries.extend(odd_keys.iter().filter_map(|key| key.strip_prefix(&prefix)).map(odd_entry));
        Ok(entries)
    }

    async fn remove(&self, key: &str) -> Result<()> {
        found(observed(self.store.delete(&path(key)?)).await.result).map(drop)
    }

    async fn list_tree(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = prefix_of(folder);
        let keys = self.store.list(Some(&path(folder)?)).map_ok(|object| String::from(object.location));
        let Observed { result, odd_keys, .. } = observed(keys.try_collect::<Vec<_>>()).await;
        // This leaves out the marker that some tools write for the folder itself.
        Ok(result?
            .into_iter()
            .chain(odd_keys)
            .filter_map(|key| key.strip_prefix(&prefix).map(String::from))
            .collect())
    }
}

// A store's own `Debug` can show its keys.
impl fmt::Debug for ObjectStoreVfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ObjectStoreVfs({})", self.store)
    }
}
