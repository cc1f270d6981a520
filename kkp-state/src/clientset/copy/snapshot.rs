//! What a copy of a cluster is to hold, and what it leaves behind.

use kkp_core::__private::syntax::names::is_subdomain;
use kkp_core::{Change, Error, Outcome, Report, Result};
use kube::ResourceExt;
use kube::core::Selector;
use secrecy::SecretSlice;
use serde_json::Value;

use crate::backend::storage::Backend;
use crate::clientset::keys::LEGACY_NAMES;
use crate::clientset::other_clusters::discovery_store;
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document, InstanceGroup, Keyset};
use crate::vfs::{Entry, VfsPath};

pub(super) struct ClusterSnapshot {
    pub(super) cluster: Cluster,
    pub(super) groups: Vec<InstanceGroup>,
    pub(super) keysets: Vec<Keyset>,
    pub(super) secrets: Vec<(String, SecretSlice<u8>)>,
    pub(super) ssh_keys: Vec<String>,
    pub(super) addons: Vec<Value>,
    pub(super) left_behind: Report,
}

/// Without what belongs to the store that it came from.
fn portable<T: Document>(mut object: T) -> T {
    let old = std::mem::take(object.meta_mut());
    let new = object.meta_mut();
    (new.name, new.labels, new.annotations, new.creation_timestamp) =
        (old.name, old.labels, old.annotations, old.creation_timestamp);
    object
}

fn skipped(kind: &str, name: &str, why: &str) -> Change {
    Change::new(kind, None, name, Outcome::Skipped(why.into()))
}

impl ClusterSnapshot {
    pub(super) async fn pack(
        from: &Clientset,
        name: &str,
        to: &Clientset,
        config_base: Option<&str>,
    ) -> Result<Self> {
        let (source, all) = (from.get_cluster(name).await?, Selector::default());
        if source.name_any() != name {
            return Err(Error::invalid(format!("its config names the cluster {}", source.name_any())));
        }
        let mut old_places: Vec<_> =
            from.config_base(&source)?.into_iter().chain(from.folder(name)?).collect();
        old_places.dedup_by(|a, b| a.is_same(b));
        let new_base = to.spec_url("configBase", config_base.unwrap_or_default())?.or(to.folder(name)?);
        if new_base.iter().chain(&to.folder(name)?).any(|new| old_places.iter().any(|old| old.overlaps(new)))
        {
            return Err(Error::invalid("the copy would lie where the original does"));
        }
        let mut snapshot = Self {
            groups: from
                .instance_groups(name)?
                .list(&all)
                .await?
                .into_complete()?
                .into_iter()
                .map(portable)
                .collect(),
            keysets: from
                .keys(&source)?
                .list(&all)
                .await?
                .into_complete()?
                .into_iter()
                .map(portable)
                .collect(),
            secrets: Vec::new(),
            ssh_keys: from
                .ssh_credentials(&source)?
                .list()
                .await?
                .into_iter()
                .map(|key| key.spec.public_key)
                .collect(),
            addons: if old_places.is_empty() { Vec::new() } else { from.addons(&source)?.list().await? },
            left_behind: Report::new(),
            cluster: portable(source.clone()),
        };
        let secrets = from.secrets(&source)?;
        for id in secrets.list().await? {
            snapshot.secrets.push((id.clone(), secrets.get(&id).await?));
        }
        for place in &old_places {
            for Entry::File(top) | Entry::Folder(top) in place.list().await? {
                let why = match top.as_str() {
                    "config" | "instancegroup" | "clusteraddons" | "pki" | "secrets" => continue,
                    "backups" => "etcd's backups are not copied",
                    _ => "`kops update cluster` writes its own files anew",
                };
                snapshot.left_behind.push(skipped("Files", &place.child(&top)?.to_string(), why));
            }
        }
        snapshot.relocate(from, &old_places, new_base.as_ref())?;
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
        for url in spec
            .etcd_clusters
            .iter_mut()
            .map(|etcd| &mut etcd.backups.backup_store)
            .filter(|url| !url.is_empty())
        {
            let inner = from
                .context
                .path(url)
                .ok()
                .and_then(|store| old_places.iter().find_map(|old| old.relative(&store)));
            match inner.filter(|inner| !inner.is_empty()).zip(new_base) {
                Some((inner, base)) => *url = base.join(&inner)?.to_string(),
                None => self.left_behind.push(skipped(
                    "Backups",
                    url,
                    "both clusters name this backupStore; change one before deleting the other",
                )),
            }
        }
        let discovery = Some(discovery_store(&self.cluster)).filter(|url| !url.is_empty());
        self.left_behind.extend(discovery.map(|url| {
            skipped("Discovery", url, "both clusters name it, and deleting either removes its documents")
        }));
        Ok(())
    }

    fn fit_for_rest(&mut self) -> Result<()> {
        for (id, _) in self.secrets.extract_if(.., |(id, _)| !is_subdomain(&format!("token-{id}"))) {
            self.left_behind.push(skipped("Secret", &id, "the REST back end needs a DNS name"));
        }
        for key in self.ssh_keys.drain(self.ssh_keys.len().min(1)..) {
            self.left_behind.push(skipped(
                "SSHCredential",
                &ssh::fingerprint(&key)?,
                "the REST back end holds one key",
            ));
        }
        if self.cluster.spec.config_base.is_empty() {
            self.left_behind.push(skipped(
                "Field",
                "spec.configBase",
                "none was given for the copy; kOps needs one to update or delete it",
            ));
        }
        if self.cluster.spec.config_base.is_empty() && !std::mem::take(&mut self.addons).is_empty() {
            self.left_behind.push(skipped(
                "Addons",
                "default",
                "the REST back end needs a config base for them",
            ));
        }
        // There, kOps does not fall back to the old names.
        for (current, old) in LEGACY_NAMES {
            if self.keysets.iter().all(|keyset| keyset.name_any() != current) {
                self.keysets
                    .iter_mut()
                    .filter(|keyset| keyset.name_any() == old)
                    .for_each(|keyset| keyset.metadata.name = Some(current.into()));
            }
        }
        Ok(())
    }
}
