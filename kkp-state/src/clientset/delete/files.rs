//! Works out which files go with a cluster. Only what is known to be kOps' and this cluster's does.

use std::collections::BTreeSet;

use kkp_core::__private::error::found;
use kkp_core::Result;

use super::plan::{DeletePlan, Target};
use crate::backend::file_blobs::unwrap_secret;
use crate::backend::storage::Backend;
use crate::clientset::other_clusters::{discovery_store, unless_denied};
use crate::clientset::paths::SpecStore;
use crate::clientset::store::Clientset;
use crate::model::Cluster;
use crate::vfs::VfsPath;

const KNOWN_FILES: [&str; 4] = ["config", "cluster.spec", "cluster-completed.spec", "kops-version.txt"];
const KNOWN_FOLDERS: [&str; 8] =
    ["addons", "clusteraddons", "pki", "secrets", "instancegroup", "igconfig", "manifests", "backups"];
const DISCOVERY_FILES: [&str; 2] = ["openid/v1/jwks", ".well-known/openid-configuration"];

impl Clientset {
    pub(super) async fn plan_files(
        &self,
        name: &str,
        cluster: &Cluster,
        plan: &mut DeletePlan,
    ) -> Result<()> {
        let folder = self.folder(name)?;
        let base = self
            .spec_url("configBase", &cluster.spec.config_base)?
            .filter(|base| !folder.as_ref().is_some_and(|folder| folder.is_same(base)));
        let is_apart = |place: &VfsPath| base.iter().chain(&folder).all(|own| own.relative(place).is_none());
        let mut stores = Vec::new();
        // The REST back end keeps secrets and keys in the API, whatever the spec says.
        for store in [SpecStore::Secrets, SpecStore::Keys]
            .into_iter()
            .filter(|_| matches!(self.backend, Backend::Files(_)))
        {
            let (field, url, _) = store.of(cluster);
            stores.extend(self.spec_url(field, url)?.map(|place| (store, place)));
        }
        let discovery =
            self.spec_url("serviceAccountIssuerDiscovery.discoveryStore", discovery_store(cluster))?;
        let apart: Vec<_> = base
            .iter()
            .chain(stores.iter().map(|(_, place)| place).filter(|place| is_apart(place)))
            .collect();
        let others = self.paths_of_other_clusters(name).await;
        let others = if apart.is_empty() && discovery.is_none() { unless_denied(others)? } else { others? };

        for place in apart.into_iter().chain(&folder) {
            let is_own_folder = folder.as_ref().is_some_and(|folder| folder.is_same(place));
            let is_at_risk = |theirs: &VfsPath| match place.relative(theirs) {
                Some(inner) => !(plan.options.keeps_backups && inner.split('/').next() == Some("backups")),
                None => !is_own_folder && theirs.relative(place).is_some(),
            };
            let shared = others.iter().find(|other| is_at_risk(&other.place)).map(|other| {
                format!(
                    "the cluster {} keeps files under {place} too: change its {} first",
                    other.cluster, other.field
                )
            });
            plan.blockers.extend(self.ownership_conflict(name, place, true).await?.or(shared));
        }
        if !plan.blockers.is_empty() {
            return Ok(());
        }

        for store in discovery.iter().filter(|store| others.iter().all(|other| !other.place.is_same(store))) {
            for file in DISCOVERY_FILES.map(|file| store.join(file)) {
                let file = file?;
                plan.targets.extend(file.read().await?.map(|_| Target::File(file)));
            }
        }
        for (store, place) in &stores {
            plan_store(*store, place, plan).await?;
        }
        let mut configs = Vec::new();
        for place in base.iter().chain(&folder) {
            for relative in place.list_tree().await? {
                let (file, top) = (place.join(&relative)?, relative.split('/').next().unwrap_or_default());
                let is_planned = || {
                    plan.targets
                        .iter()
                        .any(|target| matches!(target, Target::File(planned) if planned.is_same(&file)))
                };
                match top {
                    "backups" if plan.options.keeps_backups => plan.kept.push(file.to_string()),
                    "backups" => plan.targets.push(Target::Backup(file)),
                    _ if relative == "config" => configs.push(Target::Last(file)),
                    _ if !stores.is_empty() && is_planned() => {}
                    _ if KNOWN_FILES.contains(&relative.as_str()) || KNOWN_FOLDERS.contains(&top) => {
                        plan.targets.push(Target::File(file));
                    }
                    // A base inside the cluster's folder has had its own turn.
                    _ if base
                        .as_ref()
                        .is_some_and(|base| !base.is_same(place) && base.relative(&file).is_some()) => {}
                    _ => plan.blockers.push(format!("{file} is not a file of kOps'")),
                }
            }
        }
        plan.targets.extend(configs);
        // A store below the base goes with it, whatever it holds.
        let removed = BTreeSet::from_iter(plan.removals());
        plan.kept.retain(|file| !removed.contains(file));
        Ok(())
    }
}

/// A `secretStore` or `keyStore` may hold other things, which stay.
async fn plan_store(store: SpecStore, place: &VfsPath, plan: &mut DeletePlan) -> Result<()> {
    for relative in place.list_tree().await? {
        let file = place.join(&relative)?;
        let is_kops = relative.rsplit('/').next().is_some_and(|name| name.starts_with(".kkp-"))
            || match store {
                SpecStore::Keys => is_key_file(&relative),
                SpecStore::Secrets => {
                    !relative.contains('/')
                        && found(file.read().await)?
                            .flatten()
                            .is_some_and(|file| unwrap_secret(&file.content).is_some())
                }
            };
        if is_kops {
            plan.targets.push(Target::File(file));
        } else {
            plan.kept.push(file.to_string());
        }
    }
    Ok(())
}

/// Keysets, SSH keys, and the numbered keys and certificates of older kOps versions.
fn is_key_file(relative: &str) -> bool {
    let is_numbered = |file: &str, suffix| {
        file.strip_suffix(suffix)
            .is_some_and(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit()))
    };
    match relative.split('/').collect::<Vec<_>>()[..] {
        ["private" | "issued", _, "keyset.yaml"] | ["private", "keyset.yaml"] | ["ssh", "public", _, _] => {
            true
        }
        ["private", _, file] => is_numbered(file, ".key"),
        ["issued", _, file] => is_numbered(file, ".crt"),
        _ => false,
    }
}
