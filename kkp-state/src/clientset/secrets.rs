//! Reads and writes a cluster's secrets.

use std::fmt;
use std::sync::Arc;

use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretSlice};

use super::paths::{DurabilityGuard, SpecStore};
use super::store::Clientset;
use crate::backend::file_blobs::FileBlobs;
use crate::backend::rest::RestStorage;
use crate::backend::rest_blobs::RestSecrets;
use crate::backend::storage::{Backend, BlobStorage, IfExists};
use crate::model::Cluster;
use crate::random::random;
use crate::vfs::VfsPath;

/// The secrets of one cluster: byte strings by ID. On the REST back end an ID must be a DNS name.
///
/// [`get`](Self::get) of a missing secret is `NotFound`. An unusable ID or stored value is `Invalid`.
///
/// ```
/// use kkp_state::secrecy::ExposeSecret;
///
/// # #[tokio::main] async fn main() -> kkp_state::Result<()> {
/// # let store = kkp_state::Clientset::open("memfs://state", &kkp_state::VfsContext::new()).await?;
/// # let cluster = store.create_cluster(&kkp_state::conformance::sample_cluster("shop.example.com")).await?;
/// let secrets = store.secrets(&cluster)?;
/// secrets.replace("admin", "token").await?;
/// assert_eq!(secrets.get("admin").await?.expose_secret(), b"token");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SecretStore {
    cluster: String,
    blobs: Arc<dyn BlobStorage>,
    folder: Option<VfsPath>,
    durability: DurabilityGuard,
}

impl fmt::Debug for SecretStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretStore({})", self.cluster)
    }
}

impl Clientset {
    /// The secrets of a cluster, where its spec puts them. This makes no request.
    pub fn secrets(&self, cluster: &Cluster) -> Result<SecretStore> {
        let name = cluster.name_any();
        if let Backend::Rest(client) = &self.backend {
            let blobs = Arc::new(RestSecrets(RestStorage::new(client, &name)?));
            return Ok(SecretStore {
                cluster: name,
                blobs,
                folder: None,
                durability: DurabilityGuard::default(),
            });
        }
        let folder = self.store_folder(cluster, SpecStore::Secrets)?;
        let blobs = Arc::new(FileBlobs { folder: folder.clone(), is_wrapped: true });
        Ok(SecretStore { cluster: name, blobs, durability: self.durability(&folder), folder: Some(folder) })
    }
}

impl SecretStore {
    /// A new value as kOps makes them: 32 random letters and digits.
    pub fn generate() -> Result<SecretSlice<u8>> {
        let alphabet: Vec<_> = (0..=127_u8).filter(u8::is_ascii_alphanumeric).collect();
        let pick = |_| Ok(alphabet[usize::try_from(random()? % 62).unwrap_or_default()]);
        Ok((0..32).map(pick).collect::<Result<Vec<_>>>()?.into())
    }

    /// The IDs, sorted.
    pub async fn list(&self) -> Result<Vec<String>> {
        self.blobs.names().await
    }

    /// A secret, or `None`.
    pub async fn find(&self, id: &str) -> Result<Option<SecretSlice<u8>>> {
        Ok(self.blobs.get(id).await?.map(SecretSlice::from))
    }

    /// A secret that must exist.
    pub async fn get(&self, id: &str) -> Result<SecretSlice<u8>> {
        self.find(id).await?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("cluster {} has no secret {id}", self.cluster))
        })
    }

    /// Stores `value` unless the secret exists. Returns what is stored, and whether this call created it.
    pub async fn get_or_create(&self, id: &str, value: impl AsRef<[u8]>) -> Result<(SecretSlice<u8>, bool)> {
        if let Some(stored) = self.find(id).await? {
            return Ok((stored, false));
        }
        self.durability.check()?;
        match self.blobs.put(id, value.as_ref(), IfExists::Fail).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Ok((self.find(id).await?.ok_or(error)?, false))
            }
            outcome => outcome.map(|()| (value.as_ref().to_vec().into(), true)),
        }
    }

    /// Creates or overwrites a secret.
    pub async fn replace(&self, id: &str, value: impl AsRef<[u8]>) -> Result<()> {
        self.durability.check()?;
        self.blobs.put(id, value.as_ref(), IfExists::Overwrite).await
    }

    /// Deletes a secret.
    pub async fn delete(&self, id: &str) -> Result<()> {
        self.blobs.remove(id).await
    }

    /// Writes every secret to `<folder>/<id>`, as a store of files has it. It overwrites, and never deletes.
    pub async fn mirror_to(&self, folder: &VfsPath) -> Result<()> {
        if self.folder.as_ref().is_some_and(|own| own.is_same(folder)) {
            return Ok(());
        }
        let mirror = FileBlobs { folder: folder.clone(), is_wrapped: true };
        for id in self.list().await? {
            let value = self.get(&id).await?;
            if mirror.get(&id).await.ok().flatten().as_deref() != Some(value.expose_secret()) {
                mirror.put(&id, value.expose_secret(), IfExists::Overwrite).await?;
            }
        }
        Ok(())
    }
}
