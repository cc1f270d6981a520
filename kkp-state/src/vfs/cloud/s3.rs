//! The S3 family, with kOps' ACL and encryption settings.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use kkp_core::{Error, ErrorKind, Result};
use object_store::ClientOptions;
use object_store::aws::{AmazonS3, AwsAuthorizer};
use object_store::client::{HttpRequestBody, HttpService};
use tokio::sync::OnceCell;

use super::common::{Cloud, CloudVfs, unusable, with_write_ids};
use super::crypto::Crypto;
use super::s3_settings::{BucketEndpoint, locate};
use super::transport::Transport;
use crate::vfs::bucket::ObjectStoreVfs;
use crate::vfs::interface::{Condition, Version, Vfs, WriteOptions};
use crate::vfs::settings::Settings;

struct S3 {
    scheme: String,
    bucket: String,
    settings: Arc<Settings>,
    transport: Transport,
    connection: OnceCell<Connection>,
    wants_encryption: OnceCell<bool>,
    refuses_encryption: AtomicBool,
    honours_if_none_match: OnceCell<bool>,
    honours_if_match: OnceCell<bool>,
}

struct Connection {
    endpoint: BucketEndpoint,
    store: AmazonS3,
    reader: ObjectStoreVfs,
    writer: ObjectStoreVfs,
    encrypting_writer: ObjectStoreVfs,
}

pub(in crate::vfs) fn open(scheme: &str, bucket: &str, settings: &Arc<Settings>) -> Result<Arc<dyn Vfs>> {
    let mut transport = Transport::new(settings)?;
    transport.expects_codes = true;
    Ok(Arc::new(CloudVfs(S3 {
        scheme: scheme.into(),
        bucket: bucket.into(),
        settings: settings.clone(),
        transport,
        connection: OnceCell::new(),
        wants_encryption: OnceCell::new(),
        refuses_encryption: AtomicBool::new(false),
        honours_if_none_match: OnceCell::new(),
        honours_if_match: OnceCell::new(),
    })))
}

impl S3 {
    async fn connection(&self) -> Result<&Connection> {
        let connect = || async {
            let endpoint = locate(&self.scheme, &self.bucket, &self.settings, &self.transport).await?;
            let store = endpoint.builder.clone().build().map_err(unusable("the S3 settings"))?;
            let writer = |headers: &HeaderMap| {
                let mut transport = self.transport.clone();
                transport.closes_after_writes = endpoint.is_custom;
                let builder = endpoint
                    .builder
                    .clone()
                    .with_credentials(store.credentials().clone())
                    .with_http_connector(transport);
                builder
                    .with_client_options(ClientOptions::new().with_default_headers(headers.clone()))
                    .build()
                    .map(with_write_ids)
                    .map_err(unusable("the S3 settings"))
            };
            let mut headers = HeaderMap::new();
            if let Some(acl) =
                self.settings.header_value("KOPS_STATE_S3_ACL")?.and_then(|acl| acl.parse().ok())
            {
                headers.insert("x-amz-acl", acl);
            }
            let plain = writer(&headers)?;
            headers.insert("x-amz-server-side-encryption", HeaderValue::from_static("AES256"));
            Ok(Connection {
                reader: with_write_ids(store.clone()),
                writer: plain,
                encrypting_writer: writer(&headers)?,
                store,
                endpoint,
            })
        };
        self.connection.get_or_try_init(|| Box::pin(connect())).await
    }

    /// `None` if the question cannot be put.
    async fn has_default_encryption(&self, connection: &Connection) -> Option<bool> {
        let mut request = http::Request::get(format!("{}?encryption=", connection.endpoint.url))
            .body(HttpRequestBody::empty())
            .ok()?;
        let credential = connection.store.credentials().get_credential().await.ok()?;
        AwsAuthorizer::new(&credential, "s3", &connection.endpoint.region)
            .with_crypto(&Crypto)
            .try_authorize(&mut request, None)
            .ok()?;
        Some(self.transport.call(request).await.ok()?.status().is_success())
    }

    /// As kOps does, `s3://` asks for encryption unless the bucket has its own. Unlike kOps it goes on
    /// without where a store other than AWS has none, as MinIO without a KMS.
    async fn put(
        &self,
        connection: &Connection,
        key: &str,
        content: &[u8],
        condition: &Condition,
    ) -> Result<Version> {
        let ask =
            || async { self.scheme == "s3" && self.has_default_encryption(connection).await != Some(true) };
        if !*self.wants_encryption.get_or_init(ask).await || self.refuses_encryption.load(Relaxed) {
            return connection.writer.put(key, content, condition).await;
        }
        match connection.encrypting_writer.put(key, content, condition).await {
            Err(error) if error.http_status() == Some(501) && connection.endpoint.is_custom => {
                let plain = connection.writer.put(key, content, condition).await;
                if !plain.as_ref().is_err_and(|error| error.http_status() == Some(501))
                    && !self.refuses_encryption.swap(true, Relaxed)
                {
                    tracing::debug!(
                        bucket = self.bucket,
                        "the store has no server-side encryption, so none is asked for"
                    );
                }
                plain
            }
            outcome => outcome,
        }
    }

    /// Whether the store honours conditions of this kind, once that is known. Some honour only one kind.
    fn honours(&self, condition: &Condition) -> &OnceCell<bool> {
        if *condition == Condition::Absent { &self.honours_if_none_match } else { &self.honours_if_match }
    }

    /// Some stores silently ignore conditions. To find out, once, this rewrites a file with its own content
    /// under a condition that cannot hold. A store that honours conditions refuses that.
    async fn require_conditions(
        &self,
        connection: &Connection,
        key: &str,
        content: &[u8],
        false_condition: Condition,
    ) -> Result<()> {
        let probe = || async {
            // A sound store lets one such write through if the file was deleted just before.
            for _ in 0..2 {
                match self.put(connection, key, content, &false_condition).await {
                    Err(error) if error.recovery() == kkp_core::Recovery::Reread => return Ok(true),
                    outcome => drop(outcome?),
                }
            }
            Result::<_>::Ok(false)
        };
        if *self.honours(&false_condition).get_or_try_init(probe).await? {
            Ok(())
        } else {
            Err(ignored(&false_condition))
        }
    }
}

fn ignored(condition: &Condition) -> Error {
    let header = if *condition == Condition::Absent { "If-None-Match" } else { "If-Match" };
    Error::new(ErrorKind::Unsupported, format!("it ignores {header}"))
}

#[async_trait]
impl Cloud for S3 {
    async fn bucket(&self) -> Result<&ObjectStoreVfs> {
        Ok(&self.connection().await?.reader)
    }

    async fn write(
        &self,
        key: &str,
        content: &[u8],
        WriteOptions { condition, .. }: &WriteOptions,
    ) -> Result<Version> {
        let connection = self.connection().await?;
        let is_trusted = !connection.endpoint.is_custom || self.honours(condition).get() == Some(&true);
        let must_probe = !is_trusted && !self.settings.unconditional_writes;
        match condition {
            Condition::Always => {}
            Condition::Absent if is_trusted => {}
            _ if self.honours(condition).get() == Some(&false) => return Err(ignored(condition)),
            Condition::Unchanged(_) if must_probe => {
                let present = connection.reader.read(key, self.settings.limits.size).await?;
                condition.check(present.as_ref().map(|file| &file.version))?;
                let never = Condition::Unchanged(Version::new(format!("\"{:032x}\"", 0)));
                self.require_conditions(
                    connection,
                    key,
                    &present.map(|file| file.content).unwrap_or_default(),
                    never,
                )
                .await?;
            }
            // MinIO lets `If-Match` revive a deleted key. This leaves one round trip in which it can.
            _ => condition.check(connection.reader.head(key).await?.as_ref().map(|head| &head.version))?,
        }
        let version = self.put(connection, key, content, condition).await?;
        if must_probe && *condition == Condition::Absent {
            match self.require_conditions(connection, key, content, Condition::Absent).await {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    return Err(error.with_context("the file was created, perhaps over another writer's"));
                }
                // The write stands, and the next one asks again.
                _ => {}
            }
        }
        Ok(version)
    }
}
