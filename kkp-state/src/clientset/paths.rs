//! Where a cluster's files are.

use kkp_core::__private::syntax::names;
use kkp_core::{Error, Result};
use kube::ResourceExt;

use super::store::Clientset;
use crate::backend::files;
use crate::backend::storage::Backend;
use crate::model::Cluster;
use crate::vfs::VfsPath;

impl Clientset {
    /// The cluster's own folder, on the back ends that have one.
    pub(super) fn folder(&self, cluster: &str) -> Result<Option<VfsPath>> {
        names::check_name("Cluster", cluster)?;
        let Backend::Files(root) = &self.backend else { return Ok(None) };
        Ok(Some(root.child(cluster)?.as_cluster_folder()))
    }

    pub(super) fn spec_url(&self, field: &str, url: &str) -> Result<Option<VfsPath>> {
        let path = Some(url).filter(|url| !url.is_empty()).map(|url| self.context.path(url));
        path.transpose().map_err(|error| error.with_context(format_args!("spec.{field}")))
    }

    /// Where kOps keeps the cluster's files: `spec.configBase`, else its folder in the store.
    /// On the REST back end, a cluster without that field has none.
    pub fn config_base(&self, cluster: &Cluster) -> Result<Option<VfsPath>> {
        let folder = self.folder(&cluster.name_any())?;
        if folder.as_ref().is_some_and(|folder| folder.to_string() == cluster.spec.config_base) {
            return Ok(folder);
        }
        Ok(self
            .spec_url("configBase", &cluster.spec.config_base)?
            .map(|base| base.as_cluster_folder())
            .or(folder))
    }

    /// The folder of the secrets or of the keys, on the back ends that keep them in files.
    pub(super) fn store_folder(&self, cluster: &Cluster, store: SpecStore) -> Result<VfsPath> {
        let (field, url, default) = store.of(cluster);
        let base = self.config_base(cluster)?.ok_or_else(|| no_config_base(cluster))?;
        match self.spec_url(field, url)? {
            // Below the base it shares the base's staging folder.
            Some(own) => {
                base.relative(&own).filter(|rest| !rest.is_empty()).map_or(Ok(own), |rest| base.join(&rest))
            }
            None => base.child(default),
        }
    }

    /// The refusal to write at a path whose files would not last as long as this store's.
    pub(super) fn durability(&self, path: &VfsPath) -> DurabilityGuard {
        let is_durable = !matches!(&self.backend, Backend::Files(root) if !root.is_durable());
        DurabilityGuard((is_durable && !path.is_durable()).then(|| path.to_string()))
    }

    /// Why a place is not this cluster's to fill or empty, if it is not.
    pub(super) async fn ownership_conflict(
        &self,
        cluster: &str,
        place: &VfsPath,
        look_inside: bool,
    ) -> Result<Option<String>> {
        if let Backend::Files(root) = &self.backend {
            if place.relative(root).is_some() {
                return Ok(Some(format!("{place} is or contains the store's root")));
            }
            if let Some(top) = root.relative(place).and_then(|rest| rest.split('/').next().map(String::from))
                && top != cluster
                && root.child(&top)?.child("config")?.read().await?.is_some()
            {
                return Ok(Some(format!("{place} belongs to the cluster {top}")));
            }
        }
        if !look_inside {
            return Ok(None);
        }
        // A `keyStore` or `secretStore` usually lies one level below its cluster's `config`.
        let (own, above) =
            (self.folder(cluster)?, place.parent().filter(|_| ["pki", "secrets"].contains(&place.name())));
        for folder in [place].into_iter().chain(&above) {
            let config = folder.child("config")?;
            let Some(file) = config.read().await? else { continue };
            let owner = match files::decode::<Cluster>(&config, &file.content)
                .map(|named| named.metadata.name.unwrap_or_else(|| folder.name().into()))
            {
                Ok(other) if other != cluster => format!("the cluster {other}"),
                Ok(_) if own.as_ref().is_some_and(|own| own.is_same(folder)) => continue,
                Ok(_) => "the cluster of this name in another store".into(),
                Err(_) if String::from_utf8_lossy(&file.content).contains("Cluster") => {
                    "a cluster whose config cannot be read".into()
                }
                Err(_) => continue,
            };
            return Ok(Some(format!("{place} belongs to {owner}")));
        }
        Ok(None)
    }
}

pub(super) fn no_config_base(cluster: &Cluster) -> Error {
    Error::invalid(format!("cluster {} has no config base: set spec.configBase", cluster.name_any()))
}

#[derive(Clone, Copy)]
pub(super) enum SpecStore {
    Secrets,
    Keys,
}

impl SpecStore {
    /// The spec's field, its value, and the default folder below the base.
    pub(super) fn of(self, cluster: &Cluster) -> (&'static str, &str, &'static str) {
        match self {
            Self::Secrets => ("secretStore", &cluster.spec.secret_store, "secrets"),
            Self::Keys => ("keyStore", &cluster.spec.key_store, "pki"),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct DurabilityGuard(Option<String>);

impl DurabilityGuard {
    pub(super) fn check(&self) -> Result<()> {
        let refusal = |path| {
            Error::invalid(format!(
                "what is put under {path} would vanish with this process: give the cluster a durable configBase"
            ))
        };
        self.0.as_ref().map_or(Ok(()), |path| Err(refusal(path)))
    }
}
