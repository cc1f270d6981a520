//! kOps' layout of files.

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::concurrently;
use kkp_core::__private::model::Field;
use kkp_core::__private::syntax::yaml;
use kkp_core::{Error, ErrorKind, Result};
use kube::core::{ObjectMeta, Selector};

use super::listing::Listing;
use super::storage::{Found, Storage};
use crate::model::Document;
use crate::vfs::{Condition, Entry, Version, VfsPath};

/// What a folder holds, and so where an object's file is below it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StoredKind {
    /// `<name>/config`
    Clusters,
    /// `<name>`
    Groups,
    /// `<name>/keyset.yaml`
    Keysets,
}

pub(crate) struct FileStorage {
    pub(crate) folder: VfsPath,
    pub(crate) kind: StoredKind,
}

impl FileStorage {
    fn path(&self, name: &str) -> Result<VfsPath> {
        let named = self.folder.child(name)?;
        match self.kind {
            StoredKind::Clusters => named.as_cluster_folder().child("config"),
            StoredKind::Groups => Ok(named),
            StoredKind::Keysets => named.child("keyset.yaml"),
        }
    }

    /// An object as its file has it: without what belongs to an API server.
    fn without_server_fields<T: Document>(object: &T) -> T {
        let mut bare = T::from_json(object.encode());
        let metadata = bare.meta_mut();
        metadata.resource_version = None;
        metadata.namespace = None;
        metadata.managed_fields = None;
        bare
    }

    async fn write<T: Document>(&self, name: &str, object: T, condition: Condition) -> Result<T> {
        let version = self.path(name)?.write(yaml::write(&object.encode()).as_bytes(), condition).await?;
        let mut stored = T::from_json(object.encode());
        stored.meta_mut().resource_version = Some(version.as_str().into());
        Ok(stored)
    }
}

/// The first document of a file, as kOps reads a stored object.
pub(crate) fn decode<T: Document>(path: &VfsPath, content: &[u8]) -> Result<T> {
    decode_first(content, path.settings.limits)
        .map_err(|error| error.with_context(format_args!("cannot read {path}")))
}

fn decode_first<T: Document>(content: &[u8], limits: yaml::Limits) -> Result<T> {
    let documents = yaml::read(content, limits)?;
    let first = documents.into_iter().find(|document| !document.value.is_null());
    let value = first.ok_or_else(|| Error::invalid("it is empty"))?.value;
    // Unlike other fields, metadata of the wrong type cannot be carried, since the name and version go there.
    if !value["metadata"].is_null() && !ObjectMeta::fits(&value["metadata"]) {
        return Err(Error::invalid(format!("metadata: must be {}", ObjectMeta::expected())));
    }
    T::decode_within(value, limits)
}

#[async_trait]
impl<T: Document> Storage<T> for FileStorage {
    async fn find(&self, name: &str) -> Result<Option<Found<T>>> {
        let path = self.path(name)?;
        let Some(file) = path.read().await? else { return Ok(None) };
        let identified = |mut object: T| {
            let metadata = object.meta_mut();
            match metadata.name.as_deref() {
                None | Some("") => metadata.name = Some(name.into()),
                Some(own) if own != name => tracing::warn!("{path} holds an object named {own}"),
                Some(_) => {}
            }
            metadata.resource_version = Some(file.version.as_str().into());
            object
        };
        match decode(&path, &file.content) {
            Ok(object) => Ok(Some(Found::Object(identified(object)))),
            // A later format is not garbled: kOps reads it.
            Err(error) if error.kind() == ErrorKind::Unsupported => Err(error),
            Err(error) => Ok(Some(Found::Garbled { stand_in: identified(T::default()), error })),
        }
    }

    fn outgoing(&self, _old: Option<&T>, new: &T) -> T {
        Self::without_server_fields(new)
    }

    async fn list(&self, _selector: &Selector) -> Result<Listing<(String, T)>> {
        let entries = if self.kind == StoredKind::Clusters {
            self.folder.list_existing().await?
        } else {
            self.folder.list().await?
        };
        let name = |entry| match (entry, self.kind) {
            (Entry::File(name), StoredKind::Groups)
            | (Entry::Folder(name), StoredKind::Clusters | StoredKind::Keysets) => Some(name),
            _ => None,
        };
        let names: Vec<_> = entries.into_iter().filter_map(name).collect();
        let objects =
            concurrently(self.folder.settings.concurrency, names.iter().map(|name| self.get(name)).collect())
                .await;
        let mut listing = Listing::default();
        for (name, object) in names.into_iter().zip(objects) {
            listing.push(name.clone(), object.map(|object| object.map(|object| (name, object))))?;
        }
        Ok(listing)
    }

    async fn create(&self, name: &str, object: &T) -> Result<T> {
        let mut object = Self::without_server_fields(object);
        if self.kind != StoredKind::Keysets {
            object.meta_mut().creation_timestamp.get_or_insert_with(|| Time(Timestamp::now()));
        }
        self.write(name, object, Condition::Absent).await
    }

    async fn update(&self, name: &str, old: &T, new: &T) -> Result<T> {
        let mut object = Self::without_server_fields(new);
        let before = old.meta();
        let is_changed = self.kind != StoredKind::Keysets && old.to_json()["spec"] != new.to_json()["spec"];
        let metadata = object.meta_mut();
        metadata.generation = if is_changed {
            Some(before.generation.unwrap_or_default().saturating_add(1))
        } else {
            before.generation
        };
        metadata.creation_timestamp =
            before.creation_timestamp.clone().or(metadata.creation_timestamp.take());
        if object == Self::without_server_fields(old) {
            return Ok(old.clone());
        }
        let version = Version::new(before.resource_version.clone().unwrap_or_default());
        self.write(name, object, Condition::Unchanged(version)).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.path(name)?.remove().await
    }
}
