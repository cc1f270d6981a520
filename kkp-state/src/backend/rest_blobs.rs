//! Secrets and the SSH key as custom resources.

use async_trait::async_trait;
use kkp_core::__private::api::retry_on_conflict;
use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;
use secrecy::ExposeSecret;

use super::rest::RestStorage;
use super::storage::{BlobStorage, IfExists, Storage, WRITE_RETRIES};
use crate::model::{Document, Keyset, SshCredential};

impl RestStorage {
    async fn upsert<T: Document>(
        &self,
        name: &str,
        if_exists: IfExists,
        make: impl Fn(Option<&T>) -> Result<T> + Send + Sync,
    ) -> Result<()> {
        let is_written = retry_on_conflict!(WRITE_RETRIES, async {
            let old: Option<T> = self.get(name).await?;
            if old.is_some() && if_exists == IfExists::Fail {
                return Ok(false);
            }
            self.put(name, old.as_ref(), &make(old.as_ref())?).await?;
            Ok(true)
        })?;
        if is_written {
            return Ok(());
        }
        Err(Error::new(ErrorKind::AlreadyExists, format!("{} {name} exists already", T::kind(&()))))
    }
}

/// Each secret is a Keyset `token-<id>` of type `Secret`.
pub(crate) struct RestSecrets(pub(crate) RestStorage);

impl RestSecrets {
    async fn keyset(&self, id: &str) -> Result<Option<Keyset>> {
        Ok(Storage::<Keyset>::get(&self.0, &format!("token-{id}"))
            .await?
            .filter(|keyset| keyset.spec.kind == "Secret"))
    }
}

#[async_trait]
impl BlobStorage for RestSecrets {
    async fn names(&self) -> Result<Vec<String>> {
        let keysets = Storage::<Keyset>::list(&self.0, &Selector::default()).await?.items.into_iter();
        Ok(keysets
            .filter(|(_, keyset)| keyset.spec.kind == "Secret")
            .filter_map(|(name, _)| name.strip_prefix("token-").map(String::from))
            .collect())
    }

    async fn get(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let Some(keyset) = self.keyset(id).await? else { return Ok(None) };
        let bytes =
            keyset.primary().and_then(|item| encoding::unbase64(item.private_material.expose_secret()));
        bytes.map(Some).ok_or_else(|| Error::invalid(format!("Keyset token-{id} has no usable item")))
    }

    async fn put(&self, id: &str, bytes: &[u8], if_exists: IfExists) -> Result<()> {
        let name = format!("token-{id}");
        let make = |old: Option<&Keyset>| {
            let new = Keyset::of_secret(name.clone(), bytes)?;
            match old {
                Some(old) if old.spec.kind != "Secret" => {
                    Err(Error::invalid(format!("Keyset {name} holds keys, not a secret")))
                }
                Some(old) => Ok(old.clone().with_spec(new.spec)),
                None => Ok(new),
            }
        };
        self.0.upsert(&name, if_exists, make).await
    }

    async fn remove(&self, id: &str) -> Result<()> {
        match self.keyset(id).await? {
            Some(keyset) => self.0.delete::<Keyset>(&keyset.name_any()).await,
            None => Ok(()),
        }
    }
}

/// The one SSH key, in the SSHCredential `admin`, whatever name it is put under.
pub(crate) struct RestSshKey(pub(crate) RestStorage);

#[async_trait]
impl BlobStorage for RestSshKey {
    async fn names(&self) -> Result<Vec<String>> {
        Ok(self.get("admin").await?.map(|_| "admin".into()).into_iter().collect())
    }

    async fn get(&self, _name: &str) -> Result<Option<Vec<u8>>> {
        Ok(Storage::<SshCredential>::get(&self.0, "admin")
            .await?
            .map(|credential| credential.spec.public_key.into()))
    }

    async fn put(&self, _name: &str, bytes: &[u8], if_exists: IfExists) -> Result<()> {
        let new = SshCredential::new(String::from_utf8_lossy(bytes).trim());
        self.0
            .upsert("admin", if_exists, |old: Option<&SshCredential>| {
                Ok(old.unwrap_or(&new).clone().with_spec(new.spec.clone()))
            })
            .await
    }

    async fn remove(&self, _name: &str) -> Result<()> {
        Storage::<SshCredential>::remove(&self.0, "admin").await
    }
}
