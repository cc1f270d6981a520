//! kOps' objects as custom resources.

use async_trait::async_trait;
use kkp_core::__private::api::retry_on_conflict;
use kkp_core::__private::api::{call, for_each_listed};
use kkp_core::__private::error::found;
use kkp_core::__private::model;
use kkp_core::__private::syntax::{encoding, names};
use kkp_core::{Error, ErrorKind, Result};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use secrecy::ExposeSecret;

use super::namespace::Home;
use super::{Blobs, Shelf, WRITE_RETRIES};
use crate::model::{Document, SshCredential};
use crate::{Cluster, Keyset, Listing};

/// The objects in one cluster's namespace.
pub(crate) struct RestShelf(pub(crate) Home);

fn checked<T: Document>(object: T) -> Result<T> {
    model::check_types(&object, "", format_args!("{} {}", T::kind(&()), object.name_any()))?;
    Ok(object)
}

async fn list<T: Document>(api: &Api<T>, selector: &Selector) -> Result<Listing<(String, T)>> {
    let (mut listing, mut params) = (Listing::default(), ListParams::default());
    if !selector.selects_all() {
        params = params.labels_from(selector);
    }
    let each = |object: T| {
        listing.push(object.name_any(), checked(object).map(|object| Some((object.name_any(), object))))
    };
    for_each_listed(&format!("list kOps' {}", T::plural(&())), api, params, each).await?;
    Ok(listing)
}

impl RestShelf {
    fn action<T: Document>(&self, verb: &str, name: &str) -> Result<String> {
        names::check_name(&T::kind(&()), name)?;
        Ok(format!("{verb} {} {}/{name}", T::kind(&()), self.0.namespace))
    }

    /// The object for the server, which owns the rest of the metadata.
    fn sent<T: Document>(&self, name: &str, object: &T, old: Option<&T>) -> T {
        let (mut sent, old) =
            (T::from_json(object.encode()), old.map(|old| old.meta().clone()).unwrap_or_default());
        let metadata = sent.meta_mut();
        (metadata.name, metadata.namespace) = (Some(name.into()), Some(self.0.namespace.clone()));
        (metadata.resource_version, metadata.uid, metadata.managed_fields) =
            (old.resource_version, old.uid, old.managed_fields);
        (metadata.generation, metadata.creation_timestamp) = (old.generation, old.creation_timestamp);
        // A manifest has none of these, and must not drop those of other controllers.
        metadata.finalizers = metadata.finalizers.take().or(old.finalizers);
        metadata.owner_references = metadata.owner_references.take().or(old.owner_references);
        sent
    }

    async fn read<T: Document>(&self, name: &str) -> Result<Option<T>> {
        found(call(self.action::<T>("read", name)?, self.0.api().get(name)).await)?.map(checked).transpose()
    }

    async fn delete<T: Document>(&self, name: &str) -> Result<()> {
        found(
            call(self.action::<T>("delete", name)?, self.0.api::<T>().delete(name, &DeleteParams::default()))
                .await,
        )
        .map(drop)
    }

    async fn put<T: Document>(&self, name: &str, old: Option<&T>, new: &T) -> Result<T> {
        let (api, params, sent) = (self.0.api::<T>(), PostParams::default(), self.sent(name, new, old));
        let stored = match old {
            Some(old) if *old == sent => return Ok(sent),
            Some(_) => call(self.action::<T>("update", name)?, api.replace(name, &params, &sent)).await?,
            None => call(self.action::<T>("create", name)?, api.create(&params, &sent)).await?,
        };
        let dropped = pruned(&sent.to_json()["spec"], &stored.to_json()["spec"], "spec");
        if !dropped.is_empty() {
            tracing::warn!(
                "the CRD does not know, and has dropped from {} {name}: {}",
                T::kind(&()),
                dropped.join(", ")
            );
        }
        Ok(stored)
    }
}

/// The paths in `sent` that `stored` lacks.
pub(crate) fn pruned(sent: &serde_json::Value, stored: &serde_json::Value, path: &str) -> Vec<String> {
    use serde_json::Value::{Array, Null, Object};
    match (sent, stored) {
        (Null, _) => Vec::new(),
        (_, Null) => vec![path.into()],
        (Object(fields), _) => fields
            .iter()
            .flat_map(|(key, value)| pruned(value, &stored[key], &format!("{path}.{key}")))
            .collect(),
        (Array(items), _) => items
            .iter()
            .enumerate()
            .flat_map(|(index, value)| pruned(value, &stored[index], &format!("{path}[{index}]")))
            .collect(),
        _ => Vec::new(),
    }
}

#[async_trait]
impl<T: Document> Shelf<T> for RestShelf {
    async fn get(&self, name: &str) -> Result<Option<T>> {
        Ok(futures::try_join!(self.0.refuse_stranger(), self.read(name))?.1)
    }

    async fn list(&self, selector: &Selector) -> Result<Listing<(String, T)>> {
        let api = self.0.api();
        Ok(futures::try_join!(self.0.refuse_stranger(), list(&api, selector))?.1)
    }

    async fn create(&self, name: &str, object: &T) -> Result<T> {
        self.0.refuse_stranger().await?;
        self.put(name, None, object).await
    }

    async fn update(&self, name: &str, old: &T, new: &T) -> Result<T> {
        self.put(name, Some(old), new).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.0.refuse_stranger().await?;
        self.delete::<T>(name).await
    }

    async fn preview(&self, name: &str, old: &T, new: T) -> Result<T> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        call(
            self.action::<T>("compare", name)?,
            self.0.api().replace(name, &params, &self.sent(name, &new, Some(old))),
        )
        .await
    }
}

/// The clusters, each in its own namespace.
pub(crate) struct RestClusters(pub(crate) Client);

impl RestClusters {
    fn shelf(&self, name: &str) -> Result<RestShelf> {
        Home::of(&self.0, name).map(RestShelf)
    }
}

#[async_trait]
impl Shelf<Cluster> for RestClusters {
    async fn get(&self, name: &str) -> Result<Option<Cluster>> {
        self.shelf(name)?.read(name).await
    }

    async fn list(&self, selector: &Selector) -> Result<Listing<(String, Cluster)>> {
        list(&Api::all(self.0.clone()), selector).await
    }

    async fn create(&self, name: &str, cluster: &Cluster) -> Result<Cluster> {
        let shelf = self.shelf(name)?;
        if let (false, Some(other)) = shelf.0.residents().await? {
            return Err(shelf.0.shared_with(&other));
        }
        shelf.0.prepare().await?;
        let created = shelf.put(name, None, cluster).await?;
        // Of two that race, the later one sees the earlier, so they never both stay.
        if let (_, Some(other)) = shelf.0.residents().await? {
            shelf.delete::<Cluster>(name).await?;
            return Err(shelf.0.shared_with(&other));
        }
        Ok(created)
    }

    async fn update(&self, name: &str, old: &Cluster, new: &Cluster) -> Result<Cluster> {
        self.shelf(name)?.put(name, Some(old), new).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.shelf(name)?.delete::<Cluster>(name).await
    }

    async fn preview(&self, name: &str, old: &Cluster, new: Cluster) -> Result<Cluster> {
        self.shelf(name)?.preview(name, old, new).await
    }
}

impl RestShelf {
    async fn upsert<T: Document>(
        &self,
        name: &str,
        overwrite: bool,
        make: impl Fn(Option<&T>) -> Result<T> + Send + Sync,
    ) -> Result<()> {
        let is_written = retry_on_conflict!(WRITE_RETRIES, async {
            let old: Option<T> = self.get(name).await?;
            if old.is_some() && !overwrite {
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
pub(crate) struct RestSecrets(pub(crate) RestShelf);

impl RestSecrets {
    async fn keyset(&self, id: &str) -> Result<Option<Keyset>> {
        Ok(Shelf::<Keyset>::get(&self.0, &format!("token-{id}"))
            .await?
            .filter(|keyset| keyset.spec.kind == "Secret"))
    }
}

#[async_trait]
impl Blobs for RestSecrets {
    async fn names(&self) -> Result<Vec<String>> {
        let keysets = Shelf::<Keyset>::list(&self.0, &Selector::default()).await?.items.into_iter();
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

    async fn put(&self, id: &str, bytes: &[u8], overwrite: bool) -> Result<()> {
        let name = format!("token-{id}");
        let make = |old: Option<&Keyset>| match (old, Keyset::of_secret(name.clone(), bytes)?) {
            (Some(old), _) if old.spec.kind != "Secret" => {
                Err(Error::invalid(format!("Keyset {name} holds keys, not a secret")))
            }
            (Some(old), new) => Ok(old.clone().with_spec(new.spec)),
            (None, new) => Ok(new),
        };
        self.0.upsert(&name, overwrite, make).await
    }

    async fn remove(&self, id: &str) -> Result<()> {
        match self.keyset(id).await? {
            Some(keyset) => self.0.delete::<Keyset>(&keyset.name_any()).await,
            None => Ok(()),
        }
    }
}

/// The one SSH key, in the SSHCredential `admin`, whatever name it is put under.
pub(crate) struct RestSshKey(pub(crate) RestShelf);

#[async_trait]
impl Blobs for RestSshKey {
    async fn names(&self) -> Result<Vec<String>> {
        Ok(self.get("admin").await?.map(|_| "admin".into()).into_iter().collect())
    }

    async fn get(&self, _name: &str) -> Result<Option<Vec<u8>>> {
        Ok(Shelf::<SshCredential>::get(&self.0, "admin")
            .await?
            .map(|credential| credential.spec.public_key.into()))
    }

    async fn put(&self, _name: &str, bytes: &[u8], overwrite: bool) -> Result<()> {
        let new = SshCredential::new(String::from_utf8_lossy(bytes).trim());
        self.0
            .upsert("admin", overwrite, |old: Option<&SshCredential>| {
                Ok(old.unwrap_or(&new).clone().with_spec(new.spec.clone()))
            })
            .await
    }

    async fn remove(&self, _name: &str) -> Result<()> {
        Shelf::<SshCredential>::remove(&self.0, "admin").await
    }
}
