//! Reads and writes a cluster's keysets.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::{Error, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::collection::{Collection, Modified, Prior, Rules, not_found};
use super::paths::{DurabilityGuard, SpecStore};
use super::ssh::SshCredentials;
use super::store::Clientset;
use super::warnings::WarningPolicy;
use crate::backend::files::{FileStorage, StoredKind};
use crate::backend::listing::Listing;
use crate::backend::rest::RestStorage;
use crate::backend::storage::Backend;
use crate::model::{Cluster, Keypair, Keyset};
use crate::validation::Review;
use crate::vfs::VfsPath;

/// The names that old clusters have in files, by the name that kOps asks for.
pub(super) const LEGACY_NAMES: [(&str, &str); 2] = [("kubernetes-ca", "ca"), ("service-account", "master")];

/// The keysets of one cluster. Nothing is cached, and no call deletes a key.
///
/// In files, `kubernetes-ca` falls back to `ca` and `service-account` to `master`. Such a keyset has
/// its old name in `metadata.name`, and is changed where it is.
#[derive(Clone)]
pub struct KeyStore {
    cluster: String,
    pub(super) keysets: Collection<Keyset>,
    ssh: SshCredentials,
    pki: Option<VfsPath>,
}

/// What a change does if the keyset does not exist.
#[derive(Clone, Copy, PartialEq)]
enum IfMissing {
    Create,
    Fail,
}

struct KeysetRules(DurabilityGuard);

#[async_trait]
impl Rules<Keyset> for KeysetRules {
    fn apply_defaults(&self, name: &str, keyset: &mut Keyset) {
        keyset.metadata.name = Some(name.into());
    }

    async fn admit(&self, new: &mut Keyset, prior: Prior<'_, Keyset>) -> Result<Review> {
        self.0.check()?;
        if prior.stored().is_some_and(is_secret) {
            return Err(Error::invalid(format!("Keyset {} holds a secret, not keys", new.name_any())));
        }
        let stored = if matches!(prior, Prior::Original) { Some(&*new) } else { prior.stored() };
        *new = new.storable(stored)?;
        Ok(Review::default())
    }
}

fn is_secret(keyset: &Keyset) -> bool {
    keyset.spec.kind == "Secret"
}

impl fmt::Debug for KeyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyStore({})", self.cluster)
    }
}

impl Clientset {
    /// The keysets of a cluster, where its spec puts them. This makes no request.
    pub fn keys(&self, cluster: &Cluster) -> Result<KeyStore> {
        let name = cluster.name_any();
        if let Backend::Rest(client) = &self.backend {
            let keysets = Collection {
                storage: Arc::new(RestStorage::new(client, &name)?),
                rules: Arc::new(KeysetRules(DurabilityGuard::default())),
                warnings: WarningPolicy::default(),
            };
            return Ok(KeyStore { cluster: name, keysets, ssh: self.ssh_credentials(cluster)?, pki: None });
        }
        let pki = self.store_folder(cluster, SpecStore::Keys)?;
        KeyStore::in_files(name, &pki, self.durability(&pki))
    }
}

impl KeyStore {
    fn in_files(cluster: String, pki: &VfsPath, durability: DurabilityGuard) -> Result<Self> {
        let storage = Arc::new(FileStorage { folder: pki.child("private")?, kind: StoredKind::Keysets });
        let ssh = SshCredentials::in_files(cluster.clone(), pki, durability.clone())?;
        Ok(Self {
            cluster,
            keysets: Collection {
                storage,
                rules: Arc::new(KeysetRules(durability)),
                warnings: WarningPolicy::default(),
            },
            ssh,
            pki: Some(pki.clone()),
        })
    }

    /// A keyset, or `None`.
    pub async fn find(&self, name: &str) -> Result<Option<Keyset>> {
        if let Some(keyset) = self.keysets.find(name).await? {
            return Ok(if is_secret(&keyset) { None } else { Some(keyset) });
        }
        let is_in_files = self.pki.is_some();
        match LEGACY_NAMES.iter().find(|(current, _)| *current == name) {
            Some((_, legacy)) if is_in_files => self.keysets.find(legacy).await,
            _ => Ok(None),
        }
    }

    /// A keyset that must exist.
    pub async fn get(&self, name: &str) -> Result<Keyset> {
        self.find(name).await?.ok_or_else(|| not_found::<Keyset>(name))
    }

    /// The keysets whose labels match, under the names that they are stored with.
    pub async fn list(&self, selector: &Selector) -> Result<Listing<Keyset>> {
        let mut listing = self.keysets.list(selector, selector).await?;
        listing.items.retain(|keyset| !is_secret(keyset));
        Ok(listing)
    }

    /// Stores a new keyset. Its primary must be trusted, and have a certificate and a key.
    pub async fn create(&self, keyset: &Keyset) -> Result<Keyset> {
        self.keysets.create(keyset).await
    }

    /// Stores a keyset that was read and changed. If it is stale, that is a `Conflict`.
    pub async fn update(&self, keyset: &Keyset) -> Result<Keyset> {
        self.keysets.update(keyset).await
    }

    /// Reads, changes and updates a keyset, and starts again after a conflict.
    pub async fn modify(
        &self,
        name: &str,
        change: impl FnMut(&mut Keyset) -> Result<()> + Send,
    ) -> Result<Keyset> {
        Ok(self.change(name, IfMissing::Fail, change).await?.object)
    }

    async fn change<R: Send>(
        &self,
        name: &str,
        if_missing: IfMissing,
        change: impl FnMut(&mut Keyset) -> Result<R> + Send,
    ) -> Result<Modified<Keyset, R>> {
        let name = self.find(name).await?.map_or_else(|| name.into(), |stored| stored.name_any());
        let initial = (if_missing == IfMissing::Create).then(|| Keyset::new(&name));
        self.keysets.modify(&name, initial.as_ref(), change).await
    }

    /// [`Keyset::add`] on a stored keyset.
    pub async fn add(&self, name: &str, keypair: &Keypair) -> Result<String> {
        Ok(self.change(name, IfMissing::Create, |keyset| keyset.add(keypair)).await?.output)
    }

    /// [`Keyset::add_primary`] on a stored keyset, which is created if it is missing.
    pub async fn add_primary(&self, name: &str, keypair: &Keypair) -> Result<String> {
        Ok(self.change(name, IfMissing::Create, |keyset| keyset.add_primary(keypair)).await?.output)
    }

    /// [`Keyset::promote`] on a stored keyset.
    pub async fn promote(&self, name: &str, id: Option<&str>) -> Result<String> {
        Ok(self.change(name, IfMissing::Fail, |keyset| keyset.promote(id)).await?.output)
    }

    /// [`Keyset::distrust`] on a stored keyset.
    pub async fn distrust(&self, name: &str, id: Option<&str>) -> Result<Vec<String>> {
        Ok(self.change(name, IfMissing::Fail, |keyset| keyset.distrust(id)).await?.output)
    }

    /// [`Keyset::trust`] on a stored keyset.
    pub async fn trust(&self, name: &str, id: &str) -> Result<()> {
        self.change(name, IfMissing::Fail, |keyset| keyset.trust(id)).await.map(drop)
    }

    /// [`Keyset::trust_bundle`] of a stored keyset.
    pub async fn trust_bundle(&self, name: &str) -> Result<String> {
        Ok(self.get(name).await?.trust_bundle())
    }

    /// Writes every keyset and SSH key below `folder`, laid out as a `keyStore`. It overwrites, and
    /// never deletes.
    pub async fn mirror_to(&self, folder: &VfsPath) -> Result<()> {
        if self.pki.as_ref().is_some_and(|own| own.is_same(folder)) {
            return Ok(());
        }
        let mirror = Self::in_files(self.cluster.clone(), folder, DurabilityGuard::default())?;
        for keyset in self.list(&Selector::default()).await?.into_complete()? {
            let bare = Keyset::new(keyset.name_any()).with_spec(keyset.spec);
            let overwrite = |stored: &mut Keyset| {
                stored.clone_from(&bare);
                Ok(())
            };
            mirror.keysets.modify(&bare.name_any(), Some(&bare), overwrite).await?;
        }
        for key in self.ssh.list().await? {
            mirror.ssh.store(&key.spec.public_key).await?;
        }
        Ok(())
    }
}
