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

    /// The path that a field of a spec names, or `None` if it is empty.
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
        let base = self.config_base(cluster)?.ok_or_else(|| no_config_base(cluster))?;
        let Some(named) = self.spec_url(store.field(), store.url(cluster))? else {
            return base.child(store.default_folder());
        };
        match base.relative(&named) {
            // Below the base it shares the base's staging folder.
            Some(rest) if !rest.is_empty() => base.join(&rest),
            _ => Ok(named),
        }
    }

    /// A guard that refuses writes at a path whose files would not last as long as this store's.
    pub(super) fn durability(&self, path: &VfsPath) -> DurabilityGuard {
        let store_is_durable = match &self.backend {
            Backend::Files(root) => root.is_durable(),
            Backend::Rest(_) => true,
        };
        let is_refused = store_is_durable && !path.is_durable();
        DurabilityGuard { volatile_path: is_refused.then(|| path.to_string()) }
    }

    /// Why a path is not this cluster's to fill or empty, as far as its position in this store tells.
    pub(super) async fn conflict_in_store(&self, cluster: &str, path: &VfsPath) -> Result<Option<String>> {
        let Backend::Files(root) = &self.backend else { return Ok(None) };
        if path.relative(root).is_some() {
            return Ok(Some(format!("{path} is or contains the store's root")));
        }
        let Some(below_root) = root.relative(path) else { return Ok(None) };
        let top = below_root.split('/').next().unwrap_or_default();
        if top != cluster && root.child(top)?.child("config")?.read().await?.is_some() {
            return Ok(Some(format!("{path} belongs to the cluster {top}")));
        }
        Ok(None)
    }

    /// Why a path is not this cluster's to empty, as far as a `config` in or just above it tells.
    pub(super) async fn conflict_in_config(&self, cluster: &str, path: &VfsPath) -> Result<Option<String>> {
        let own_folder = self.folder(cluster)?;
        // A `keyStore` or `secretStore` usually lies one level below its cluster's `config`.
        let above = path.parent().filter(|_| ["pki", "secrets"].contains(&path.name()));
        for folder in [path].into_iter().chain(&above) {
            let config = folder.child("config")?;
            let Some(file) = config.read().await? else { continue };
            let decoded = files::decode::<Cluster>(&config, &file.content);
            let name = decoded.map(|stored| stored.metadata.name.unwrap_or_else(|| folder.name().into()));
            let owner = match name {
                Ok(other) if other != cluster => format!("the cluster {other}"),
                Ok(_) if own_folder.as_ref().is_some_and(|own| own.is_same(folder)) => continue,
                Ok(_) => "the cluster of this name in another store".into(),
                Err(_) if String::from_utf8_lossy(&file.content).contains("Cluster") => {
                    "a cluster whose config cannot be read".into()
                }
                Err(_) => continue,
            };
            return Ok(Some(format!("{path} belongs to {owner}")));
        }
        Ok(None)
    }
}

pub(super) fn no_config_base(cluster: &Cluster) -> Error {
    Error::invalid(format!("cluster {} has no config base: set spec.configBase", cluster.name_any()))
}

/// A folder that a cluster's spec can move away from its config base.
#[derive(Clone, Copy)]
pub(super) enum SpecStore {
    Secrets,
    Keys,
}

impl SpecStore {
    /// The field of the spec that names it.
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::Secrets => "secretStore",
            Self::Keys => "keyStore",
        }
    }

    /// The value of that field.
    pub(super) fn url(self, cluster: &Cluster) -> &str {
        match self {
            Self::Secrets => &cluster.spec.secret_store,
            Self::Keys => &cluster.spec.key_store,
        }
    }

    /// Where it is below the config base if the field is empty.
    fn default_folder(self) -> &'static str {
        match self {
            Self::Secrets => "secrets",
            Self::Keys => "pki",
        }
    }
}

/// Keeps the files of a durable store's cluster out of memory. The default allows every write.
#[derive(Clone, Default)]
pub(super) struct DurabilityGuard {
    volatile_path: Option<String>,
}

impl DurabilityGuard {
    pub(super) fn check(&self) -> Result<()> {
        let Some(path) = &self.volatile_path else { return Ok(()) };
        Err(Error::invalid(format!(
            "what is put under {path} would vanish with this process: give the cluster a durable configBase"
        )))
    }
}
