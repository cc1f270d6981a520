//! The clients for one S3 bucket, and writes with kOps' ACL and encryption settings.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::{HeaderMap, HeaderValue};
use kkp_core::Result;
use object_store::ClientOptions;
use object_store::aws::{AmazonS3, AwsAuthorizer};
use object_store::client::HttpRequestBody;
use tokio::sync::OnceCell;

use super::common::{unusable, with_write_ids};
use super::crypto::Crypto;
use super::s3_settings::{BucketEndpoint, authorities, locate};
use super::transport::Transport;
use crate::recent_writes::RecentWrites;
use crate::vfs::bucket::ObjectStoreVfs;
use crate::vfs::interface::{Condition, Version};
use crate::vfs::settings::Settings;

pub(super) struct Connection {
    pub(super) endpoint: BucketEndpoint,
    pub(super) reader: ObjectStoreVfs,
    store: AmazonS3,
    transport: Transport,
    writer: ObjectStoreVfs,
    encrypting_writer: ObjectStoreVfs,
    wants_encryption: OnceCell<bool>,
    refuses_encryption: AtomicBool,
}

impl Connection {
    pub(super) async fn open(scheme: &str, bucket: &str, settings: &Arc<Settings>) -> Result<Self> {
        let mut transport = Transport::new(settings)?;
        transport.expects_codes = true;
        transport.authorities = authorities(settings)?;
        let endpoint = locate(scheme, bucket, settings, &transport).await?;
        let store = endpoint.builder.clone().build().map_err(unusable("the S3 settings"))?;

        let writer_with = |headers: &HeaderMap| {
            let mut transport = transport.clone();
            transport.closes_after_writes = endpoint.is_custom;
            let builder = endpoint
                .builder
                .clone()
                .with_credentials(store.credentials().clone())
                .with_http_connector(transport);
            let options = ClientOptions::new().with_default_headers(headers.clone());
            builder
                .with_client_options(options)
                .build()
                .map(with_write_ids)
                .map_err(unusable("the S3 settings"))
        };
        let mut headers = HeaderMap::new();
        if let Some(acl) = settings.header_value("KOPS_STATE_S3_ACL")?.and_then(|acl| acl.parse().ok()) {
            headers.insert("x-amz-acl", acl);
        }
        let writer = writer_with(&headers)?;
        headers.insert("x-amz-server-side-encryption", HeaderValue::from_static("AES256"));
        Ok(Self {
            reader: with_write_ids(store.clone()),
            encrypting_writer: writer_with(&headers)?,
            writer,
            store,
            transport,
            endpoint,
            wants_encryption: OnceCell::new_with((scheme != "s3").then_some(false)),
            refuses_encryption: AtomicBool::new(false),
        })
    }

    /// `None` if the question cannot be put.
    async fn has_default_encryption(&self) -> Option<bool> {
        let url = format!("{}?encryption=", self.endpoint.url);
        let mut request = http::Request::get(url).body(HttpRequestBody::empty()).ok()?;
        let credential = self.store.credentials().get_credential().await.ok()?;
        AwsAuthorizer::new(&credential, "s3", &self.endpoint.region)
            .with_crypto(&Crypto)
            .try_authorize(&mut request, None)
            .ok()?;
        Some(self.transport.call_patiently(&request).await.ok()?.status().is_success())
    }

    /// As kOps does, `s3://` asks for encryption unless the bucket has its own. Unlike kOps it goes on
    /// without where a store other than AWS has none, as MinIO without a KMS.
    pub(super) async fn put(
        &self,
        key: &str,
        content: &[u8],
        condition: &Condition,
        earlier: &RecentWrites,
    ) -> Result<Version> {
        let ask = || async { self.has_default_encryption().await != Some(true) };
        if !*self.wants_encryption.get_or_init(ask).await || self.refuses_encryption.load(Relaxed) {
            return self.writer.put(key, content, condition, earlier).await;
        }
        let is_not_implemented =
            |outcome: &Result<Version>| outcome.as_ref().is_err_and(|error| error.http_status() == Some(501));
        let encrypted = self.encrypting_writer.put(key, content, condition, earlier).await;
        if !is_not_implemented(&encrypted) || !self.endpoint.is_custom {
            return encrypted;
        }
        let plain = self.writer.put(key, content, condition, earlier).await;
        if !is_not_implemented(&plain) && !self.refuses_encryption.swap(true, Relaxed) {
            tracing::debug!(
                bucket = self.endpoint.url,
                "the store has no server-side encryption, so none is asked for"
            );
        }
        plain
    }
}
