//! Where the other clusters of a store keep their files.

use kkp_core::__private::api::concurrently;
use kkp_core::__private::model::Field;
use kkp_core::__private::syntax::yaml;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::store::Clientset;
use crate::backend::storage::Found;
use crate::model::{Cluster, ClusterSpec};
use crate::vfs::VfsPath;

const CONFIG_BASE: &str = "configBase";

/// A path that a cluster's spec names.
pub(super) struct ReferencedPath {
    pub(super) cluster: String,
    pub(super) field: &'static str,
    pub(super) place: VfsPath,
}

impl ReferencedPath {
    /// Whether this is a config base, and `place` is, contains or lies in it.
    pub(super) fn is_base_overlapping(&self, place: &VfsPath) -> bool {
        self.field == CONFIG_BASE && self.place.overlaps(place)
    }
}

/// What becomes of clusters that the caller may not read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfDenied {
    /// Whoever has rights to one cluster only must still be able to work on it.
    Skip,
    Fail,
}

impl IfDenied {
    /// Whether the check can go on without what this error hides. After an outage it never can.
    fn tolerates(self, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::Denied => self == Self::Skip,
            kind => [ErrorKind::NotFound, ErrorKind::Invalid, ErrorKind::Unsupported].contains(&kind),
        }
    }
}

pub(super) fn discovery_store(cluster: &Cluster) -> &str {
    cluster
        .spec
        .extra
        .get("serviceAccountIssuerDiscovery")
        .and_then(|discovery| discovery["discoveryStore"].as_str())
        .unwrap_or_default()
}

impl Clientset {
    /// The paths that the store's other clusters name, as far as they can be opened.
    pub(super) async fn paths_of_other_clusters(
        &self,
        name: &str,
        if_denied: IfDenied,
    ) -> Result<Vec<ReferencedPath>> {
        let listing = match self.cluster_storage().list(&Selector::default()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) if error.kind() == ErrorKind::Denied && if_denied == IfDenied::Skip => {
                return Ok(Vec::new());
            }
            listing => listing?,
        };
        let mut clusters: Vec<_> = listing.items.into_iter().map(|(_, cluster)| cluster).collect();
        let reads = listing.broken.iter().map(|broken| self.salvage(&broken.name)).collect();
        for outcome in concurrently(self.concurrency(), reads).await {
            match outcome {
                Ok(cluster) => clusters.extend(cluster),
                Err(error) if if_denied.tolerates(&error) => {}
                Err(error) => {
                    return Err(error.with_context("cannot tell where another cluster keeps its files"));
                }
            }
        }
        let others = clusters.iter().filter(|other| other.name_any() != name);
        Ok(others.flat_map(|other| self.referenced_paths(other)).collect())
    }

    /// What can still be read of a cluster that cannot be used. It may name its paths all the same.
    async fn salvage(&self, name: &str) -> Result<Option<Cluster>> {
        match self.folder(name)? {
            Some(folder) => read_leniently(&folder).await,
            None => self.cluster_storage().find(name).await?.map(Found::into_object).transpose(),
        }
    }

    fn referenced_paths(&self, cluster: &Cluster) -> Vec<ReferencedPath> {
        let spec = &cluster.spec;
        let folder = self
            .folder(&cluster.name_any())
            .ok()
            .flatten()
            .map(|folder| folder.to_string())
            .unwrap_or_default();
        let base = if spec.config_base.is_empty() { &folder } else { &spec.config_base };
        let mut urls = vec![
            (CONFIG_BASE, base.as_str()),
            ("keyStore", &spec.key_store),
            ("secretStore", &spec.secret_store),
            ("discoveryStore", discovery_store(cluster)),
        ];
        for etcd in &spec.etcd_clusters {
            urls.push(("backupStore", &etcd.backups.backup_store));
        }
        let mut paths = Vec::new();
        for (field, url) in urls {
            if let Ok(place) = self.context.path(url) {
                paths.push(ReferencedPath { cluster: cluster.name_any(), field, place });
            }
        }
        paths
    }
}

/// The `config` in a folder, whatever its version and kind.
async fn read_leniently(folder: &VfsPath) -> Result<Option<Cluster>> {
    let Some(file) = folder.child("config")?.read().await? else { return Ok(None) };
    let documents = yaml::read(&file.content, folder.settings.limits)?;
    let Some(first) = documents.first() else { return Ok(None) };
    let written = &first.value["spec"];
    let mut spec = ClusterSpec::from_json(written.clone());
    // v1alpha3 has the URLs under `configStore`.
    let v1alpha3_url = |key: &str| written["configStore"][key].as_str().unwrap_or_default();
    spec.config_base.push_str(v1alpha3_url("base"));
    spec.key_store.push_str(v1alpha3_url("keypairs"));
    spec.secret_store.push_str(v1alpha3_url("secrets"));
    Ok(Some(Cluster::new(folder.name(), spec)))
}
