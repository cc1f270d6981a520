//! Azure Blob Storage. As in kOps, a write creates the container.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::{Error, ErrorKind, Result};
use object_store::azure::{AzureAuthorizer, AzureConfigKey as Key, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::{HttpRequestBody, HttpService};

use super::common::{Cloud, CloudVfs, no_credentials, retry, unusable, with_write_ids};
use super::crypto::Crypto;
use super::transport::Transport;
use crate::recent_writes::RecentWrites;
use crate::vfs::bucket::ObjectStoreVfs;
use crate::vfs::interface::{Condition, Version, Vfs, WriteOptions};
use crate::vfs::settings::Settings;

const TENANT: (&str, Key) = ("AZURE_TENANT_ID", Key::AuthorityId);
const CLIENT: (&str, Key) = ("AZURE_CLIENT_ID", Key::ClientId);
/// The first login whose variables are all set is used.
const LOGINS: [&[(&str, Key)]; 4] = [
    &[("AZURE_STORAGE_KEY", Key::AccessKey)],
    &[("AZURE_STORAGE_SAS_TOKEN", Key::SasKey)],
    &[TENANT, CLIENT, ("AZURE_CLIENT_SECRET", Key::ClientSecret)],
    &[TENANT, CLIENT, ("AZURE_FEDERATED_TOKEN_FILE", Key::FederatedTokenFile)],
];

struct Azure {
    store: MicrosoftAzure,
    vfs: ObjectStoreVfs,
    transport: Transport,
    account: String,
    container_url: String,
}

pub(in crate::vfs) fn open(host: &str, settings: &Settings) -> Result<Arc<dyn Vfs>> {
    if settings.variable("AZURE_STORAGE_ACCOUNT").is_some() {
        return Err(Error::invalid(
            "unset AZURE_STORAGE_ACCOUNT, and name the account in the URL: azureblob://ACCOUNT/CONTAINER/PREFIX",
        ));
    }
    let (account, container) = host.split_once('/').unwrap_or_default();
    let transport = Transport::new(settings)?;
    let endpoint = settings
        .endpoint("AZURE_STORAGE_ENDPOINT")?
        .unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
    let mut builder = MicrosoftAzureBuilder::new()
        .with_account(account)
        .with_container_name(container)
        .with_endpoint(endpoint.clone())
        .with_http_connector(transport.clone())
        .with_crypto_provider(Crypto::shared())
        .with_retry(retry());
    settings.header_value("AZURE_STORAGE_KEY").and(settings.header_value("AZURE_STORAGE_SAS_TOKEN"))?;
    let login =
        LOGINS.into_iter().find(|login| login.iter().all(|(name, _)| settings.variable(name).is_some()));
    if login.is_none() && !settings.instance_metadata {
        if !settings.variable("HOME").is_some_and(|home| Path::new(home).join(".azure").is_dir()) {
            return Err(no_credentials(
                "Azure",
                "set AZURE_STORAGE_KEY, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or run `az login`",
            ));
        }
        builder = builder.with_use_azure_cli(true);
    }
    for (name, key) in
        login.unwrap_or(&[CLIENT]).iter().chain(&[("AZURE_AUTHORITY_HOST", Key::AuthorityHost)])
    {
        if let Some(value) = settings.variable(name) {
            builder = builder.with_config(*key, value);
        }
    }
    let store = builder.build().map_err(unusable("the Azure credentials"))?;
    let container_url = format!("{endpoint}/{container}?restype=container");
    Ok(Arc::new(CloudVfs(Azure {
        vfs: with_write_ids(store.clone()),
        store,
        transport,
        account: account.into(),
        container_url,
    })))
}

impl Azure {
    async fn create_container(&self) -> Option<http::StatusCode> {
        let mut request = http::Request::put(&self.container_url)
            .header("content-length", "0")
            .body(HttpRequestBody::empty())
            .ok()?;
        let credential = self.store.credentials().get_credential().await.ok()?;
        AzureAuthorizer::new(&credential, &self.account)
            .with_crypto(&Crypto)
            .try_authorize(&mut request)
            .ok()?;
        Some(self.transport.call(request).await.ok()?.status())
    }
}

#[async_trait]
impl Cloud for Azure {
    async fn bucket(&self) -> Result<&ObjectStoreVfs> {
        Ok(&self.vfs)
    }

    async fn write(
        &self,
        key: &str,
        content: &[u8],
        WriteOptions { condition, .. }: &WriteOptions,
    ) -> Result<Version> {
        match self.vfs.put(key, content, condition, &RecentWrites::default()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if matches!(condition, Condition::Unchanged(_)) {
                    return Err(condition.unmet());
                }
                match self.create_container().await.map_or(503, |status| status.as_u16()) {
                    201 | 409 => self.vfs.put(key, content, condition, &RecentWrites::default()).await,
                    status => Err(Error::from_http_status(
                        status,
                        format!("its container is missing and cannot be created (HTTP {status})"),
                    )),
                }
            }
            outcome => outcome,
        }
    }
}
