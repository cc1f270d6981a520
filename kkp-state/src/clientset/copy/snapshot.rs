//! What a copy of a cluster is to hold, and what it leaves behind.

use kkp_core::__private::syntax::names::is_subdomain;
use kkp_core::{Change, Error, Outcome, Report, Result};
use kube::ResourceExt;

use super::contents::Contents;
use crate::backend::storage::Backend;
use crate::clientset::keys::LEGACY_NAMES;
use crate::clientset::other_clusters::discovery_store;
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document};
use crate::vfs::{Entry, VfsPath};

/// Everything of a cluster that is to be copied, already adapted to the new store.
pub(super) struct ClusterSnapshot {
    pub(super) cluster: Cluster,
    pub(super) contents: Contents,
    /// What is not copied, and why.
    pub(super) left_behind: Report,
}

/// Without what belongs to the store that it came from.
fn portable<T: Document>(mut object: T) -> T {
    let old = std::mem::take(object.meta_mut());
    let new = object.meta_mut();
    new.name = old.name;
    new.labels = old.labels;
    new.annotations = old.annotations;
    new.creation_timestamp = old.creation_timestamp;
    object
}

pub(super) fn skipped(kind: &str, name: &str, why: &str) -> Change {
    Change::new(kind, None, name, Outcome::Skipped(why.into()))
}

async fn uncopied_files(old_places: &[VfsPath]) -> Result<Report> {
    let mut files = Report::new();
    for place in old_places {
        for Entry::File(top) | Entry::Folder(top) in place.list().await? {
            let why = match top.as_str() {
                "config" | "instancegroup" | "clusteraddons" | "pki" | "secrets" => continue,
                "backups" => "etcd's backups are not copied",
                _ => "`kops update cluster` writes its own files anew",
            };
            files.push(skipped("Files", &format!("{place}/{top}"), why));
        }
    }
    Ok(files)
}

impl ClusterSnapshot {
    /// Reads the cluster `name` in `from`, and adapts it to `to`.
    pub(super) async fn take(
        from: &Clientset,
        name: &str,
        to: &Clientset,
        config_base: Option<&str>,
    ) -> Result<Self> {
        let source = from.get_cluster(name).await?;
        if source.name_any() != name {
            return Err(Error::invalid(format!("its config names the cluster {}", source.name_any())));
        }
        let mut old_places: Vec<_> =
            from.config_base(&source)?.into_iter().chain(from.folder(name)?).collect();
        old_places.dedup_by(|a, b| a.is_same(b));
        let given_base = to.spec_url("configBase", config_base.unwrap_or_default())?;
        let new_folder = to.folder(name)?;
        let overlaps_original = |new: &VfsPath| old_places.iter().any(|old| old.overlaps(new));
        if given_base.iter().chain(&new_folder).any(overlaps_original) {
            return Err(Error::invalid("the copy would lie where the original does"));
        }

        let (mut contents, left_behind) =
            futures::try_join!(Contents::read(from, &source), uncopied_files(&old_places))?;
        contents.groups = contents.groups.into_iter().map(portable).collect();
        contents.keysets = contents.keysets.into_iter().map(portable).collect();
        let mut snapshot = Self { cluster: portable(source), contents, left_behind };
        snapshot.relocate(from, &old_places, given_base.or(new_folder).as_ref())?;
        if matches!(to.backend, Backend::Rest(_)) {
            snapshot.fit_for_rest()?;
        }
        Ok(snapshot)
    }

    /// Leaves no path through which deleting the copy would reach the original's files.
    fn relocate(
        &mut self,
        from: &Clientset,
        old_places: &[VfsPath],
        new_base: Option<&VfsPath>,
    ) -> Result<()> {
        let spec = &mut self.cluster.spec;
        spec.config_base = new_base.map(VfsPath::to_string).unwrap_or_default();
        spec.key_store.clear();
        spec.secret_store.clear();
        for etcd in &mut spec.etcd_clusters {
            let url = &mut etcd.backups.backup_store;
            if url.is_empty() {
                continue;
            }
            let store = from.context.path(url).ok();
            let below_original =
                store.and_then(|store| old_places.iter().find_map(|old| old.relative(&store)));
            if let Some(base) = new_base
                && let Some(relative) = below_original
                && !relative.is_empty()
            {
                *url = base.join(&relative)?.to_string();
            } else {
                let why = "both clusters name this backupStore; change one before deleting the other";
                self.left_behind.push(skipped("Backups", url, why));
            }
        }
        let discovery = discovery_store(&self.cluster);
        if !discovery.is_empty() {
            let why = "both clusters name it, and deleting either removes its documents";
            self.left_behind.push(skipped("Discovery", discovery, why));
        }
        Ok(())
    }

    /// Leaves behind what the REST back end cannot hold.
    fn fit_for_rest(&mut self) -> Result<()> {
        for (id, _) in self.contents.secrets.extract_if(.., |(id, _)| !is_subdomain(&format!("token-{id}"))) {
            self.left_behind.push(skipped("Secret", &id, "the REST back end needs a DNS name"));
        }
        for key in self.contents.ssh_keys.drain(self.contents.ssh_keys.len().min(1)..) {
            self.left_behind.push(skipped(
                "SSHCredential",
                &ssh::fingerprint(&key)?,
                "the REST back end holds one key",
            ));
        }
        if self.cluster.spec.config_base.is_empty() {
            let why = "none was given for the copy; kOps needs one to update or delete it";
            self.left_behind.push(skipped("Field", "spec.configBase", why));
            if !self.contents.addons.is_empty() {
                self.contents.addons.clear();
                let why = "the REST back end needs a config base for them";
                self.left_behind.push(skipped("Addons", "default", why));
            }
        }
        // There, kOps does not fall back to the old names.
        for (current, legacy) in LEGACY_NAMES {
            if self.contents.keysets.iter().any(|keyset| keyset.name_any() == current) {
                continue;
            }
            for keyset in self.contents.keysets.iter_mut().filter(|keyset| keyset.name_any() == legacy) {
                keyset.metadata.name = Some(current.into());
            }
        }
        Ok(())
    }
}
