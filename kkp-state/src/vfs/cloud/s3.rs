//! Conditional writes in the S3 family, whose members differ in which conditions they honour.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use kkp_core::{Error, ErrorKind, Recovery, Result};
use tokio::sync::OnceCell;

use super::common::{Cloud, CloudVfs};
use super::s3_connection::Connection;
use crate::recent_writes::RecentWrites;
use crate::vfs::bucket::ObjectStoreVfs;
use crate::vfs::interface::{Condition, Version, Vfs, WriteOptions};
use crate::vfs::settings::Settings;

/// An entity tag that no file has.
const FALSE_TAG: &str = "\"00000000000000000000000000000000\"";

/// A way to state a condition.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `If-None-Match: *`.
    Absent,
    /// `If-Match` as the standard has it.
    Quoted,
    /// Without the quotes that the standard demands. Ceph refuses every other `If-Match`.
    Bare,
}

impl Form {
    fn state(self, condition: &Condition) -> Condition {
        match condition {
            Condition::Unchanged(version) if self == Self::Bare => {
                Condition::Unchanged(Version::new(version.as_str().replace('"', "")))
            }
            other => other.clone(),
        }
    }

    /// A condition that an existing file cannot meet.
    fn false_condition(self) -> Condition {
        if self == Self::Absent {
            Condition::Absent
        } else {
            self.state(&Condition::Unchanged(Version::new(FALSE_TAG)))
        }
    }

    fn ignored(self) -> Error {
        let header = if self == Self::Absent { "If-None-Match" } else { "If-Match" };
        Error::new(ErrorKind::Unsupported, format!("it ignores {header}"))
    }
}

struct S3 {
    scheme: String,
    bucket: String,
    settings: Arc<Settings>,
    connection: OnceCell<Connection>,
    /// For each [`Form`], whether the store refuses a false condition, once that is known.
    honours: [OnceCell<bool>; 3],
    needs_bare_tags: AtomicBool,
}

pub(in crate::vfs) fn open(scheme: &str, bucket: &str, settings: &Arc<Settings>) -> Result<Arc<dyn Vfs>> {
    kkp_core::ensure_crypto_provider()?;
    Ok(Arc::new(CloudVfs(S3 {
        scheme: scheme.into(),
        bucket: bucket.into(),
        settings: settings.clone(),
        connection: OnceCell::new(),
        honours: Default::default(),
        needs_bare_tags: AtomicBool::new(false),
    })))
}

impl S3 {
    async fn connection(&self) -> Result<&Connection> {
        self.connection
            .get_or_try_init(|| Box::pin(Connection::open(&self.scheme, &self.bucket, &self.settings)))
            .await
    }

    /// Whether the store honours this form, or `None` if that is not known yet.
    fn honours(&self, connection: &Connection, form: Form) -> Option<bool> {
        if connection.endpoint.is_custom { self.honours[form as usize].get().copied() } else { Some(true) }
    }

    /// Some stores silently ignore conditions. To find out, once, this rewrites a file with its own content
    /// under a condition that cannot hold. A store that honours conditions refuses that.
    async fn require(
        &self,
        form: Form,
        key: &str,
        content: impl Future<Output = Result<Vec<u8>>>,
    ) -> Result<()> {
        let probe = || async {
            let connection = self.connection().await?;
            let content = content.await?;
            // A sound store lets one such write through if the file was deleted just before.
            for _ in 0..2 {
                match connection.put(key, &content, &form.false_condition(), &RecentWrites::default()).await {
                    Err(error) if error.recovery() == Recovery::Reread => return Ok(true),
                    outcome => drop(outcome?),
                }
            }
            Result::<_>::Ok(false)
        };
        if *self.honours[form as usize].get_or_try_init(probe).await? { Ok(()) } else { Err(form.ignored()) }
    }

    async fn create(&self, connection: &Connection, key: &str, content: &[u8]) -> Result<Version> {
        let form = Form::Absent;
        let honours = self.honours(connection, form);
        match honours {
            Some(true) => {}
            Some(false) => return Err(form.ignored()),
            None => drop(connection.reader.check(key, &Condition::Absent).await?),
        }
        let version = connection.put(key, content, &Condition::Absent, &RecentWrites::default()).await?;
        // If the question fails for another reason, the write stands, and the next one asks again.
        if honours.is_none()
            && !self.settings.unconditional_writes
            && let Err(error) = self.require(form, key, async { Ok(content.to_vec()) }).await
            && error.kind() == ErrorKind::Unsupported
        {
            return Err(error.with_context("the file was created, perhaps over another writer's"));
        }
        Ok(version)
    }

    async fn update_in(
        &self,
        form: Form,
        key: &str,
        content: &[u8],
        condition: &Condition,
        earlier: &RecentWrites,
    ) -> Result<Version> {
        let connection = self.connection().await?;
        let present_content = async {
            let file = connection.reader.read(key, self.settings.limits.size).await?;
            condition.check(file.as_ref().map(|file| &file.version))?;
            Ok(file.map(|file| file.content).unwrap_or_default())
        };
        match self.honours(connection, form) {
            Some(false) => return Err(form.ignored()),
            None if !self.settings.unconditional_writes => self.require(form, key, present_content).await?,
            _ => {}
        }
        connection.put(key, content, &form.state(condition), earlier).await
    }

    /// A refusal is a true conflict only if the file has changed. Otherwise the store minds the form.
    async fn update(
        &self,
        connection: &Connection,
        key: &str,
        content: &[u8],
        condition: &Condition,
    ) -> Result<Version> {
        let forms = if self.needs_bare_tags.load(Relaxed) {
            [Form::Bare, Form::Quoted]
        } else {
            [Form::Quoted, Form::Bare]
        };
        let mut earlier = connection.reader.check(key, condition).await?;
        for form in forms {
            match self.update_in(form, key, content, condition, &earlier).await {
                Err(error) if error.kind() == ErrorKind::Conflict && connection.endpoint.is_custom => {
                    earlier = connection.reader.check(key, condition).await?;
                }
                outcome => {
                    return outcome.inspect(|_| self.needs_bare_tags.store(form == Form::Bare, Relaxed));
                }
            }
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            "it refuses If-Match with the right entity tag, in quotes or not",
        ))
    }
}

#[async_trait]
impl Cloud for S3 {
    async fn bucket(&self) -> Result<&ObjectStoreVfs> {
        Ok(&self.connection().await?.reader)
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        let connection = self.connection().await?;
        match &options.condition {
            Condition::Always => {
                connection.put(key, content, &Condition::Always, &RecentWrites::default()).await
            }
            Condition::Absent => self.create(connection, key, content).await,
            unchanged @ Condition::Unchanged(_) => self.update(connection, key, content, unchanged).await,
        }
    }
}
