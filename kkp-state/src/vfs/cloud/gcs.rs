//! Google Cloud Storage, with application default credentials.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::Result;
use object_store::gcp::GoogleCloudStorageBuilder;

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
    if let Some(endpoint) = settings.endpoint("STORAGE_EMULATOR_HOST")? {
        builder = builder.with_base_url(&endpoint);
    }
    let of_gcloud = || {
        Some(
            PathBuf::from(settings.variable("HOME")?)
                .join(".config/gcloud/application_default_credentials.json"),
        )
        .filter(|file| file.exists())
    };
    match settings.variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(of_gcloud) {
        Some(file) => builder = builder.with_application_credentials(file.to_string_lossy()),
        None if settings.instance_metadata => {}
        None => {
            return Err(no_credentials(
                "Google",
                "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
            ));
        }
    }
    Ok(Arc::new(CloudVfs(Gcs(with_write_ids(builder.build().map_err(unusable("the Google credentials"))?)))))
}

#[async_trait]
impl Cloud for Gcs {
    async fn bucket(&self) -> Result<&ObjectStoreVfs> {
        Ok(&self.0)
    }
}
