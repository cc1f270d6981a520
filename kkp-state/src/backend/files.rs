//! kOps' layout of files.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::concurrently;
use kkp_core::__private::model;
use kkp_core::__private::syntax::{encoding, yaml};
use kkp_core::{Error, Result};
use kube::core::Selector;
use serde_json::{Value, json};

use super::{Blobs, Shelf};
use crate::Listing;
use crate::model::Document;
use crate::vfs::{Condition, Entry, Version, VfsPath};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// `<name>/config`
    Clusters,
    /// `<name>`
    Groups,
    /// `<name>/keyset.yaml`
    Keysets,
}

pub(crate) struct FileShelf {
    pub(crate) folder: VfsPath,
    pub(crate) layout: Layout,
}

impl FileShelf {
    fn path(&self, name: &str) -> Result<VfsPath> {
        let named = self.folder.child(name)?;
        match self.layout {
            Layout::Clusters => named.as_cluster_folder().child("config"),
            Layout::Groups => Ok(named),
            Layout::Keysets => named.child("keyset.yaml"),
        }
    }

    /// An object as its file has it: without what belongs to an API server.
    fn bare<T: Document>(object: &T) -> T {
        let mut bare = T::from_json(object.encode());
        let metadata = bare.meta_mut();
        (metadata.resource_version, metadata.namespace, metadata.managed_fields) = (None, None, None);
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
    let first = yaml::read(content, path.settings.limits)
        .map(|all| all.into_iter().map(|document| document.value).find(|value| !value.is_null()));
    let object = first
        .and_then(|value| T::decode(value.ok_or_else(|| Error::invalid("it is empty"))?))
        .and_then(|object| model::check_types(&object, "", "it").map(|()| object));
    object.map_err(|error| error.with_context(format_args!("cannot read {path}")))
}

#[async_trait]
impl<T: Document> Shelf<T> for FileShelf {
    async fn get(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name)?;
        let Some(file) = path.read().await? else { return Ok(None) };
        let mut object: T = decode(&path, &file.content)?;
        let metadata = object.meta_mut();
        match metadata.name.as_deref() {
            None | Some("") => metadata.name = Some(name.into()),
            Some(own) if own != name => tracing::warn!("{path} holds an object named {own}"),
            Some(_) => {}
        }
        metadata.resource_version = Some(file.version.as_str().into());
        Ok(Some(object))
    }

    async fn list(&self, _selector: &Selector) -> Result<Listing<(String, T)>> {
        let entries = if self.layout == Layout::Clusters {
            self.folder.list_existing().await?
        } else {
            self.folder.list().await?
        };
        let name = |entry| match (entry, self.layout) {
            (Entry::File(name), Layout::Groups)
            | (Entry::Folder(name), Layout::Clusters | Layout::Keysets) => Some(name),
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
        let mut object = Self::bare(object);
        if self.layout != Layout::Keysets {
            object.meta_mut().creation_timestamp.get_or_insert_with(|| Time(Timestamp::now()));
        }
        self.write(name, object, Condition::Absent).await
    }

    async fn update(&self, name: &str, old: &T, new: &T) -> Result<T> {
        let (mut object, before) = (Self::bare(new), old.meta());
        let is_changed = self.layout != Layout::Keysets && old.to_json()["spec"] != new.to_json()["spec"];
        let metadata = object.meta_mut();
        metadata.generation = if is_changed {
            Some(before.generation.unwrap_or_default().saturating_add(1))
        } else {
            before.generation
        };
        metadata.creation_timestamp =
            before.creation_timestamp.clone().or(metadata.creation_timestamp.take());
        if object == Self::bare(old) {
            return Ok(old.clone());
        }
        self.write(
            name,
            object,
            Condition::Unchanged(Version::new(before.resource_version.clone().unwrap_or_default())),
        )
        .await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.path(name)?.remove().await
    }
}

/// One file each: a secret as `{"Data":"<base64>"}`, or an SSH key as it is.
pub(crate) struct FileBlobs {
    pub(crate) folder: VfsPath,
    pub(crate) is_wrapped: bool,
}

pub(crate) fn unwrap_secret(content: &[u8]) -> Option<Vec<u8>> {
    let wrapper: Value = serde_json::from_str(&encoding::decode(content).ok()?).ok()?;
    let (_, data) = wrapper.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case("data"))?;
    if data.is_null() { Some(Vec::new()) } else { encoding::unbase64(data.as_str()?) }
}

#[async_trait]
impl Blobs for FileBlobs {
    async fn names(&self) -> Result<Vec<String>> {
        let file = |entry| if let Entry::File(name) = entry { Some(name) } else { None };
        Ok(self
            .folder
            .list()
            .await?
            .into_iter()
            .filter_map(file)
            .filter(|name| !name.starts_with(".kkp-"))
            .collect())
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.folder.child(name)?;
        match path.read().await? {
            Some(file) if self.is_wrapped => unwrap_secret(&file.content).map(Some).ok_or_else(|| {
                Error::invalid(format!("cannot read {path}: it is not JSON with base64 under Data"))
            }),
            file => Ok(file.map(|file| file.content)),
        }
    }

    async fn put(&self, name: &str, bytes: &[u8], overwrite: bool) -> Result<()> {
        let content = if self.is_wrapped {
            json!({"Data": BASE64_STANDARD.encode(bytes)}).to_string().into()
        } else {
            bytes.to_vec()
        };
        self.folder
            .child(name)?
            .write(&content, if overwrite { Condition::Always } else { Condition::Absent })
            .await
            .map(drop)
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.folder.child(name)?.remove().await
    }
}
