//! Google Cloud Storage, with application default credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Result};
use object_store::gcp::GoogleCloudStorageBuilder;
use serde_json::Value;

use super::common::{Cloud, CloudVfs, no_credentials, retry, unusable, with_write_ids};
use super::crypto::Crypto;
use super::transport::Transport;
use crate::vfs::bucket::ObjectStoreVfs;
use crate::vfs::interface::Vfs;
use crate::vfs::settings::Settings;

struct Gcs(ObjectStoreVfs);

pub(in crate::vfs) fn open(bucket: &str, settings: &Settings) -> Result<Arc<dyn Vfs>> {
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(bucket)
        .with_http_connector(Transport::new(settings)?)
        .with_crypto_provider(Crypto::shared())
        .with_retry(retry());
    let emulator = settings.endpoint_or_host("STORAGE_EMULATOR_HOST", "http")?;
    if let Some(endpoint) = &emulator {
        builder = builder.with_base_url(endpoint);
    }

    // Credentials never go out in the clear.
    let is_plain_http = emulator.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    match credentials_file(settings).filter(|_| !is_plain_http) {
        Some(file) => {
            check_credentials_type(&file, settings)?;
            builder = builder.with_application_credentials(file.to_string_lossy());
        }
        // The token is never sent. It keeps the builder from looking for others.
        None if emulator.is_some() => builder = builder.with_bearer_token("none").with_skip_signature(true),
        None if settings.instance_metadata => {}
        None => {
            return Err(no_credentials(
                "Google",
                "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
            ));
        }
    }
    let store = builder.build().map_err(unusable("the Google credentials"))?;
    Ok(Arc::new(CloudVfs(Gcs(with_write_ids(store)))))
}

fn credentials_file(settings: &Settings) -> Option<PathBuf> {
    if let Some(named) = settings.variable("GOOGLE_APPLICATION_CREDENTIALS") {
        return Some(named.into());
    }
    let of_gcloud =
        Path::new(settings.variable("HOME")?).join(".config/gcloud/application_default_credentials.json");
    of_gcloud.exists().then_some(of_gcloud)
}

/// Tells credentials of a type that `object_store` lacks from malformed ones.
fn check_credentials_type(file: &Path, settings: &Settings) -> Result<()> {
    const UNSUPPORTED: [&str; 4] = [
        "external_account",
        "external_account_authorized_user",
        "impersonated_service_account",
        "gdch_service_account",
    ];
    let content = size::read_file(file, settings.limits.size).unwrap_or_default();
    let credentials: Value = serde_json::from_slice(&content).unwrap_or_default();
    let Some(kind) = UNSUPPORTED.into_iter().find(|kind| credentials["type"] == *kind) else { return Ok(()) };
    let message = format!(
        "Google credentials of the type {kind} are not supported, only service_account and authorized_user"
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}

#[async_trait]
impl Cloud for Gcs {
    async fn bucket(&self) -> Result<&ObjectStoreVfs> {
        Ok(&self.0)
    }
}
