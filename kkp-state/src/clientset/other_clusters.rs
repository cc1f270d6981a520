//! Where the other clusters of a store keep their files.

use kkp_core::__private::api::concurrently;
use kkp_core::__private::error::found;
use kkp_core::__private::model::Field;
use kkp_core::__private::syntax::yaml;
use kkp_core::{ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::store::Clientset;
use crate::backend::listing::Listing;
use crate::model::{Cluster, ClusterSpec};
use crate::vfs::VfsPath;

const CONFIG_BASE: &str = "configBase";

/// A place that a cluster's spec names.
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
pub(super) fn unless_denied(claims: Result<Vec<ReferencedPath>>) -> Result<Vec<ReferencedPath>> {
    claims.or_else(|error| if error.kind() == ErrorKind::Denied { Ok(Vec::new()) } else { Err(error) })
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
    /// The places that the store's other clusters name, as far as they can be opened.
    pub(super) async fn paths_of_other_clusters(&self, name: &str) -> Result<Vec<ReferencedPath>> {
        let Listing { mut items, broken } =
            found(self.list_clusters(&Selector::default()).await)?.unwrap_or_default();
        // A config that cannot be used may still name its places.
        let readable = broken.iter().filter(|entry| entry.error.kind() != ErrorKind::Denied);
        let folders: Vec<_> = readable.filter_map(|entry| self.folder(&entry.name).ok().flatten()).collect();
        let reads =
            folders.iter().map(|folder| async { folder.child("config").ok()?.read().await.ok()? }).collect();
        for (file, folder) in
            concurrently(self.context.settings.concurrency, reads).await.into_iter().zip(&folders)
        {
            let Some(file) = file else { continue };
            for document in yaml::read(&file.content, folder.settings.limits).into_iter().flatten().take(1) {
                let mut spec = ClusterSpec::from_json(document.value["spec"].clone());
                for (key, url) in [
                    ("base", &mut spec.config_base),
                    ("keypairs", &mut spec.key_store),
                    ("secrets", &mut spec.secret_store),
                ] {
                    // v1alpha3 has them here.
                    url.push_str(document.value["spec"]["configStore"][key].as_str().unwrap_or_default());
                }
                items.push(Cluster::new(folder.name(), spec));
            }
        }
        let others = items.into_iter().filter(|other| other.name_any() != name);
        let places = |other: Cluster| {
            let spec = &other.spec;
            let backups = spec.etcd_clusters.iter().map(|etcd| ("backupStore", &*etcd.backups.backup_store));
            let urls = [
                (CONFIG_BASE, &*spec.config_base),
                ("keyStore", &spec.key_store),
                ("secretStore", &spec.secret_store),
                ("discoveryStore", discovery_store(&other)),
            ];
            let claim = |(field, url)| {
                Some(ReferencedPath { cluster: other.name_any(), field, place: self.context.path(url).ok()? })
            };
            urls.into_iter().chain(backups).filter_map(claim).collect::<Vec<_>>()
        };
        Ok(others.flat_map(places).collect())
    }
}
