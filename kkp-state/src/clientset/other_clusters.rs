//! Where the other clusters of a store keep their files.

use kkp_core::__private::api::concurrently;
use kkp_core::__private::error::found;
use kkp_core::__private::model::Field;
use kkp_core::__private::syntax::yaml;
use kkp_core::{ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::store::Clientset;
use crate::backend::listing::Broken;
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

/// Whoever has rights to one cluster only must still be able to work on it.
pub(super) fn unless_denied(paths: Result<Vec<ReferencedPath>>) -> Result<Vec<ReferencedPath>> {
    paths.or_else(|error| if error.kind() == ErrorKind::Denied { Ok(Vec::new()) } else { Err(error) })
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
    pub(super) async fn paths_of_other_clusters(&self, name: &str) -> Result<Vec<ReferencedPath>> {
        let listing = found(self.list_clusters(&Selector::default()).await)?.unwrap_or_default();
        let mut clusters = listing.items;
        clusters.extend(self.salvage(&listing.broken).await);
        let others = clusters.iter().filter(|other| other.name_any() != name);
        Ok(others.flat_map(|other| self.referenced_paths(other)).collect())
    }

    /// What can still be read of configs that cannot be used. They may name their paths all the same.
    async fn salvage(&self, broken: &[Broken]) -> Vec<Cluster> {
        let readable = broken.iter().filter(|entry| entry.error.kind() != ErrorKind::Denied);
        let folders: Vec<_> = readable.filter_map(|entry| self.folder(&entry.name).ok().flatten()).collect();
        let reads = folders.iter().map(read_leniently).collect();
        concurrently(self.context.settings.concurrency, reads).await.into_iter().flatten().collect()
    }

    fn referenced_paths(&self, cluster: &Cluster) -> Vec<ReferencedPath> {
        let spec = &cluster.spec;
        let mut urls = vec![
            (CONFIG_BASE, spec.config_base.as_str()),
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
async fn read_leniently(folder: &VfsPath) -> Option<Cluster> {
    let file = folder.child("config").ok()?.read().await.ok()??;
    let documents = yaml::read(&file.content, folder.settings.limits).ok()?;
    let written = &documents.first()?.value["spec"];
    let mut spec = ClusterSpec::from_json(written.clone());
    // v1alpha3 has the URLs under `configStore`.
    let v1alpha3_url = |key: &str| written["configStore"][key].as_str().unwrap_or_default();
    spec.config_base.push_str(v1alpha3_url("base"));
    spec.key_store.push_str(v1alpha3_url("keypairs"));
    spec.secret_store.push_str(v1alpha3_url("secrets"));
    Some(Cluster::new(folder.name(), spec))
}
