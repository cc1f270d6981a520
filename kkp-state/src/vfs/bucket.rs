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
    /// The last reply, if it was no success.
    pub(super) refusal: Option<Refusal>,
    /// Why the last request got no reply.
    pub(super) connection_error: Option<String>,
    /// Whether a request may have been acted on without saying so.
    pub(super) unclear: bool,
}

/// All that is kept of an error reply.
#[derive(Clone)]
pub(super) struct Refusal {
    pub(super) status: u16,
    /// The store's error code. It is empty if one was due, but is missing.
    pub(super) code: Option<String>,
}

/// How an operation ended.
struct Observed<T> {
    result: Result<T>,
    /// Whether a request may have been acted on without saying so.
    is_unclear: bool,
}

/// A file's metadata.
pub(super) struct Head {
    pub(super) version: Version,
    /// The ID of the write that made this version.
    write_id: Option<String>,
}

tokio::task_local! {
    pub(super) static EXCHANGE: Mutex<Exchange>;
}

/// A [`Vfs`] over an `ObjectStore` that you have configured, for
/// [`VfsContext::with_scheme`](super::VfsContext::with_scheme).
///
/// A write whose condition does not hold is `AlreadyExists` or `Conflict`. If the store cannot check
/// conditions, it is `Unsupported`.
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
    /// Off for a user's store, which may refuse metadata and does not report unclear outcomes.
    pub(super) marks_writes: bool,
}

impl ObjectStoreVfs {
    /// A back end whose keys are this store's paths.
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, marks_writes: false }
    }

    /// A file's metadata, or `None` if there is no such file.
    pub(super) async fn head(&self, key: &str) -> Result<Option<Head>> {
        let options = GetOptions::new().with_head(true);
        let reply = found(observed(self.store.get_opts(&path(key)?, options)).await.result)?;
        Ok(reply.map(|reply| Head {
            version: version(reply.meta.e_tag, reply.meta.version),
            write_id: reply.attributes.get(&WRITE_ID).map(|id| id.to_string()),
        }))
    }

    pub(super) async fn put(&self, key: &str, content: &[u8], condition: &Condition) -> Result<Version> {
        let mut options = PutOptions::from(put_mode(condition)?);
        let write_id = format!("{:016x}", random()?);
        if self.marks_writes {
            options.attributes.insert(WRITE_ID, write_id.clone().into());
        }
        let put = observed(self.store.put_opts(&path(key)?, content.to_vec().into(), options)).await;
        let error = match put.result {
            Ok(reply) => return Ok(version(reply.e_tag, reply.version)),
            Err(error) => error,
        };
        let is_conflict = error.recovery() == Recovery::Reread;
        if !put.is_unclear {
            return Err(if is_conflict { condition.unmet() } else { error });
        }
        match self.head(key).await {
            Ok(Some(head)) if head.write_id == Some(write_id) => Ok(head.version),
            // It may have been written and then overwritten, so a blind retry could apply it twice.
            _ if is_conflict => Err(Error::new(
                ErrorKind::Unavailable,
                "it is unknown whether the write was applied: read it again",
            )),
            _ => Err(error),
        }
    }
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

/// Runs an operation, and classifies its error by what the transport saw meanwhile.
async fn observed<T>(operation: impl Future<Output = object_store::Result<T>>) -> Observed<T> {
    let watched = async {
        let outcome = operation.await;
        let exchange = EXCHANGE.with(|exchange| lock(exchange).clone());
        Observed { result: outcome.map_err(|error| classify(error, &exchange)), is_unclear: exchange.unclear }
    };
    EXCHANGE.scope(Mutex::default(), watched).await
}

fn classify(error: object_store::Error, exchange: &Exchange) -> Error {
    use object_store::Error as Store;
    if let Some(cause) = &exchange.connection_error {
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
    let Some(Refusal { status, code }) = &exchange.refusal else {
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
        // MinIO lets `If-Match` revive a deleted key. This leaves one round trip in which it can.
        if matches!(options.condition, Condition::Unchanged(_)) {
            options.condition.check(self.head(key).await?.as_ref().map(|head| &head.version))?;
        }
        self.put(key, content, &options.condition).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let folder = path(folder)?;
        let listed = observed(self.store.list_with_delimiter(Some(&folder))).await.result?;
        let name = |path: &Path| path.filename().filter(|_| *path != folder).map(String::from);
        let files = listed.objects.iter().filter_map(|object| name(&object.location)).map(Entry::File);
        Ok(files.chain(listed.common_prefixes.iter().filter_map(name).map(Entry::Folder)).collect())
    }

    async fn remove(&self, key: &str) -> Result<()> {
        found(observed(self.store.delete(&path(key)?)).await.result).map(drop)
    }

    async fn list_tree(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let objects: Vec<_> = observed(self.store.list(Some(&path(folder)?)).try_collect()).await.result?;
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
