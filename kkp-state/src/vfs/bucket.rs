//! Any `ObjectStore` as a back end.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use kkp_core::__private::error::found;
use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Recovery, Result};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, UpdateVersion};

use super::interface::{Condition, Entry, File, Version, Vfs, WriteOptions};
use crate::random::random;

/// Object metadata by which a write whose reply was lost knows itself from an equal one of another's.
const WRITE_ID: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("kkpwrite"));

/// What the cloud back ends' transport saw during one operation. `object_store`'s own errors quote
/// whole replies, which can hold session tokens, and do not tell a missing key from a missing bucket.
#[derive(Clone, Default)]
pub(super) struct Exchange {
    /// The status and error code of the last refusal. The code is empty if one was due, but is missing.
    pub(super) refusal: Option<(u16, Option<String>)>,
    pub(super) broken: Option<String>,
    /// Whether a request may have been acted on without saying so.
    pub(super) unclear: bool,
}

tokio::task_local! {
    pub(super) static EXCHANGE: Mutex<Exchange>;
}

/// A [`Vfs`] over an `ObjectStore` that you have configured, for [`VfsContext::with_scheme`](super::VfsContext::with_scheme).
#[derive(Clone)]
pub struct ObjectStoreVfs {
    store: Arc<dyn ObjectStore>,
    /// Off for a user's store, which may refuse metadata and does not report unclear outcomes.
    pub(super) marks_writes: bool,
}

impl ObjectStoreVfs {
    /// A back end whose keys are this store's paths.
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, marks_writes: false }
    }

    /// The version, and the ID of the write that made it.
    pub(super) async fn head(&self, key: &str) -> Result<Option<(Version, Option<String>)>> {
        let reply =
            found(observed(self.store.get_opts(&path(key)?, GetOptions::new().with_head(true))).await.0)?;
        Ok(reply.map(|reply| {
            (
                version(reply.meta.e_tag, reply.meta.version),
                reply.attributes.get(&WRITE_ID).map(|id| id.to_string()),
            )
        }))
    }

    pub(super) async fn put(&self, key: &str, content: &[u8], condition: &Condition) -> Result<Version> {
        let mode = match condition {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(expected) => {
                let (tag, generation) = expected
                    .0
                    .split_once(' ')
                    .map_or((&*expected.0, None), |(tag, generation)| (tag, Some(generation.into())));
                if tag.is_empty() || !tag.bytes().all(|byte| byte.is_ascii_graphic()) {
                    return Err(condition.unmet());
                }
                PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: generation })
            }
        };
        let (id, mut options) = (format!("{:016x}", random()?), PutOptions::from(mode));
        if self.marks_writes {
            options.attributes.insert(WRITE_ID, id.clone().into());
        }
        match observed(self.store.put_opts(&path(key)?, content.to_vec().into(), options)).await {
            (Ok(put), _) => Ok(version(put.e_tag, put.version)),
            (Err(error), true) => match self.head(key).await {
                Ok(Some((version, Some(stored)))) if stored == id => Ok(version),
                // It may have been written and then overwritten, so a blind retry could apply it twice.
                _ if error.recovery() == Recovery::Reread => Err(Error::new(
                    ErrorKind::Unavailable,
                    "it is unknown whether the write was applied: read it again",
                )),
                _ => Err(error),
            },
            (Err(error), false) if error.recovery() == Recovery::Reread => Err(condition.unmet()),
            (Err(error), false) => Err(error),
        }
    }
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| Error::invalid("the name is not fit for a bucket"))
}

fn version(tag: Option<String>, generation: Option<String>) -> Version {
    Version([tag.unwrap_or_default()].into_iter().chain(generation).collect::<Vec<_>>().join(" "))
}

/// Also tells whether some request had an unclear outcome.
async fn observed<T>(operation: impl Future<Output = object_store::Result<T>>) -> (Result<T>, bool) {
    let watched = async {
        let outcome = operation.await;
        let exchange = EXCHANGE.with(|exchange| lock(exchange).clone());
        (outcome.map_err(|error| classify(error, &exchange)), exchange.unclear)
    };
    EXCHANGE.scope(Mutex::default(), watched).await
}

fn classify(error: object_store::Error, exchange: &Exchange) -> Error {
    use object_store::Error as Store;
    if let Some(cause) = &exchange.broken {
        return Error::new(ErrorKind::Unavailable, format!("the connection failed: {cause}"));
    }
    let kind = match &error {
        Store::NotFound { .. } => ErrorKind::NotFound,
        Store::AlreadyExists { .. } => ErrorKind::AlreadyExists,
        Store::Precondition { .. } | Store::NotModified { .. } => ErrorKind::Conflict,
        Store::NotSupported { .. } | Store::NotImplemented { .. } => ErrorKind::Unsupported,
        Store::PermissionDenied { .. } | Store::Unauthenticated { .. } => ErrorKind::Denied,
        Store::InvalidPath { .. } => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    };
    let Some((status, code)) = &exchange.refusal else {
        return Error::new(kind, "the store failed").with_source(error);
    };
    let said = format!("the store answered HTTP {status} {}", code.as_deref().unwrap_or_default());
    let refusal = Error::from_http_status(*status, said.trim_end());
    match (code.as_deref(), kind) {
        (Some("NoSuchBucket"), _) => {
            refusal.with_kind(ErrorKind::Invalid).with_context("the bucket does not exist")
        }
        // S3 gives a code for a missing key. An ingress with a wrong route gives none.
        (Some(""), _) if *status == 404 => refusal
            .with_kind(ErrorKind::Invalid)
            .with_context("the endpoint does not answer as a bucket does"),
        (_, ErrorKind::AlreadyExists | ErrorKind::Conflict) => refusal.with_kind(kind),
        _ => refusal,
    }
}

#[async_trait]
impl Vfs for ObjectStoreVfs {
    async fn read(&self, key: &str, size_limit: usize) -> Result<Option<File>> {
        let Some(reply) = found(observed(self.store.get(&path(key)?)).await.0)? else { return Ok(None) };
        let size = usize::try_from(reply.meta.size).unwrap_or(usize::MAX);
        size::check_size(size, size_limit)?;
        let (version, mut content) =
            (version(reply.meta.e_tag.clone(), reply.meta.version.clone()), Vec::with_capacity(size));
        let mut chunks = reply.into_stream();
        while let Some(chunk) = observed(chunks.try_next()).await.0? {
            size::check_size(content.len() + chunk.len(), size_limit)?;
            content.extend_from_slice(&chunk);
        }
        Ok(Some(File { content, version }))
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        // MinIO lets `If-Match` revive a deleted key. This leaves one round trip in which it can.
        if matches!(options.condition, Condition::Unchanged(_)) {
            options.condition.check(self.head(key).await?.as_ref().map(|(version, _)| version))?;
        }
        self.put(key, content, &options.condition).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let folder = path(folder)?;
        let listed = observed(self.store.list_with_delimiter(Some(&folder))).await.0?;
        let name = |path: &Path| path.filename().filter(|_| *path != folder).map(String::from);
        let files = listed.objects.iter().filter_map(|object| name(&object.location)).map(Entry::File);
        Ok(files.chain(listed.common_prefixes.iter().filter_map(name).map(Entry::Folder)).collect())
    }

    async fn remove(&self, key: &str) -> Result<()> {
        found(observed(self.store.delete(&path(key)?)).await.0).map(drop)
    }

    async fn list_tree(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let objects: Vec<_> = observed(self.store.list(Some(&path(folder)?)).try_collect()).await.0?;
        // This leaves out the marker that some tools write for the folder itself.
        Ok(objects
            .iter()
            .filter_map(|object| object.location.as_ref().strip_prefix(&prefix))
            .map(String::from)
            .collect())
    }
}

// A store's own `Debug` can show its keys.
impl fmt::Debug for ObjectStoreVfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ObjectStoreVfs({})", self.store)
    }
}
