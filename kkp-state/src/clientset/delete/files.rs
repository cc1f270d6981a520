//! Works out which files go with a cluster. Only what is known to be kOps' and this cluster's does.

use kkp_core::__private::error::found;
use kkp_core::Result;

use super::plan::{DeleteOptions, DeletePlan, Target};
use crate::backend::file_blobs::unwrap_secret;
use crate::backend::storage::Backend;
use crate::clientset::other_clusters::{IfDenied, ReferencedPath, discovery_store};
use crate::clientset::paths::SpecStore;
use crate::clientset::store::Clientset;
use crate::model::Cluster;
use crate::vfs::VfsPath;

const KNOWN_FILES: [&str; 4] = ["config", "cluster.spec", "cluster-completed.spec", "kops-version.txt"];
const KNOWN_FOLDERS: [&str; 8] =
    ["addons", "clusteraddons", "pki", "secrets", "instancegroup", "igconfig", "manifests", "backups"];
const DISCOVERY_FILES: [&str; 2] = ["openid/v1/jwks", ".well-known/openid-configuration"];

/// The paths under which one cluster has files.
struct ClusterPaths {
    /// Its folder in the store. The REST back end has none.
    folder: Option<VfsPath>,
    /// Its `configBase`, if that is not the folder.
    base: Option<VfsPath>,
    /// Its `secretStore` and `keyStore`, if the spec names them.
    stores: Vec<(SpecStore, VfsPath)>,
    /// Its `discoveryStore`.
    discovery: Option<VfsPath>,
}

impl ClusterPaths {
    /// The paths that are emptied as a whole.
    fn roots(&self) -> impl Iterator<Item = &VfsPath> {
        self.base.iter().chain(&self.folder)
    }

    /// The separate base, and the stores that lie below no root.
    fn elsewhere(&self) -> Vec<&VfsPath> {
        let stores = self.stores.iter().map(|(_, store)| store);
        let separate = stores.filter(|store| self.roots().all(|root| root.relative(store).is_none()));
        self.base.iter().chain(separate).collect()
    }

    fn is_folder(&self, path: &VfsPath) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.is_same(path))
    }

    /// Whether emptying `own` could remove files that another cluster keeps under `theirs`.
    fn endangers(&self, own: &VfsPath, theirs: &VfsPath, options: &DeleteOptions) -> bool {
        match own.relative(theirs) {
            Some(inner) => !(options.keeps_backups && classify(&inner) == FileKind::Backup),
            None => !self.is_folder(own) && theirs.relative(own).is_some(),
        }
    }
}

impl Clientset {
    /// Adds the cluster's files to the plan, or the reasons why they may not go.
    pub(super) async fn plan_files(
        &self,
        name: &str,
        cluster: &Cluster,
        plan: &mut DeletePlan,
    ) -> Result<()> {
        let paths = self.cluster_paths(name, cluster)?;
        let is_self_contained = paths.elsewhere().is_empty() && paths.discovery.is_none();
        let if_denied = if is_self_contained { IfDenied::Skip } else { IfDenied::Fail };
        let others = self.paths_of_other_clusters(name, if_denied).await?;

        for path in paths.elsewhere().into_iter().chain(&paths.folder) {
            let sharer = others.iter().find(|other| paths.endangers(path, &other.place, &plan.options));
            plan.blockers.extend(self.blocker(name, path, sharer).await?);
        }
        if !plan.blockers.is_empty() {
            return Ok(());
        }

        if let Some(discovery) = &paths.discovery
            && others.iter().all(|other| !other.place.is_same(discovery))
        {
            plan_discovery(discovery, plan).await?;
        }
        for (store, path) in &paths.stores {
            plan_store(*store, path, plan).await?;
        }
        plan_roots(&paths, plan).await?;
        // A store below the base goes with it, whatever it holds.
        let removed = plan.removals_but_backups();
        plan.kept.retain(|file| !removed.contains(file));
        plan.kept.sort();
        plan.kept.dedup();
        Ok(())
    }

    fn cluster_paths(&self, name: &str, cluster: &Cluster) -> Result<ClusterPaths> {
        let folder = self.folder(name)?;
        let base = self.spec_url("configBase", &cluster.spec.config_base)?;
        let base = base.filter(|base| folder.as_ref().is_none_or(|folder| !folder.is_same(base)));
        let mut stores = Vec::new();
        // The REST back end keeps secrets and keys in the API, whatever the spec says.
        if matches!(self.backend, Backend::Files(_)) {
            for store in [SpecStore::Secrets, SpecStore::Keys] {
                if let Some(path) = self.spec_url(store.field(), store.url(cluster))? {
                    stores.push((store, path));
                }
            }
        }
        let discovery =
            self.spec_url("serviceAccountIssuerDiscovery.discoveryStore", discovery_store(cluster))?;
        Ok(ClusterPaths { folder, base, stores, discovery })
    }

    /// Why a path may not be emptied. `sharer` is another cluster's path that would suffer.
    async fn blocker(
        &self,
        name: &str,
        path: &VfsPath,
        sharer: Option<&ReferencedPath>,
    ) -> Result<Option<String>> {
        if let Some(conflict) = self.conflict_in_store(name, path).await? {
            return Ok(Some(conflict));
        }
        if let Some(conflict) = self.conflict_in_config(name, path).await? {
            return Ok(Some(conflict));
        }
        let Some(ReferencedPath { cluster, field, .. }) = sharer else { return Ok(None) };
        Ok(Some(format!("the cluster {cluster} keeps files under {path} too: change its {field} first")))
    }
}

async fn plan_discovery(store: &VfsPath, plan: &mut DeletePlan) -> Result<()> {
    for relative in DISCOVERY_FILES {
        let file = store.join(relative)?;
        if file.read().await?.is_some() {
            plan.targets.push(Target::File(file));
        }
    }
    Ok(())
}

/// A `secretStore` or `keyStore` may hold other things, which stay.
async fn plan_store(store: SpecStore, path: &VfsPath, plan: &mut DeletePlan) -> Result<()> {
    for relative in path.list_tree().await? {
        let Some(file) = plan.addressable(path, &relative) else { continue };
        let is_kops = match store {
            // An interrupted write has left it.
            _ if file.name().starts_with(".kkp-") => true,
            SpecStore::Keys => is_key_file(&relative),
            SpecStore::Secrets => !relative.contains('/') && holds_secret(&file).await?,
        };
        if is_kops {
            plan.targets.push(Target::File(file));
        } else {
            plan.kept.push(file.to_string());
        }
    }
    Ok(())
}

async fn holds_secret(path: &VfsPath) -> Result<bool> {
    let file = found(path.read().await)?.flatten();
    Ok(file.is_some_and(|file| unwrap_secret(&file.content).is_some()))
}

/// In the config base and the cluster's folder, a file that is not kOps' blocks the deletion.
async fn plan_roots(paths: &ClusterPaths, plan: &mut DeletePlan) -> Result<()> {
    let mut configs = Vec::new();
    for root in paths.roots() {
        // A base inside the cluster's folder has had its own turn.
        let earlier_root = paths.base.as_ref().filter(|base| !base.is_same(root));
        for relative in root.list_tree().await? {
            let Some(file) = plan.addressable(root, &relative) else { continue };
            match classify(&relative) {
                FileKind::Backup if plan.options.keeps_backups => plan.kept.push(file.to_string()),
                FileKind::Backup => plan.targets.push(Target::Backup(file)),
                FileKind::Config => configs.push(Target::Last(file)),
                _ if !paths.stores.is_empty() && plan.removes_file(&file) => {}
                FileKind::Known => plan.targets.push(Target::File(file)),
                FileKind::Unknown if earlier_root.is_some_and(|base| base.relative(&file).is_some()) => {}
                FileKind::Unknown => plan.blockers.push(format!("{file} is not a file of kOps'")),
            }
        }
    }
    plan.targets.extend(configs);
    Ok(())
}

/// What a file below a config base is to kOps.
#[derive(Debug, PartialEq)]
enum FileKind {
    Config,
    Backup,
    Known,
    Unknown,
}

fn classify(relative: &str) -> FileKind {
    let top = relative.split('/').next().unwrap_or_default();
    if top == "backups" {
        FileKind::Backup
    } else if relative == "config" {
        FileKind::Config
    } else if KNOWN_FILES.contains(&relative) || KNOWN_FOLDERS.contains(&top) {
        FileKind::Known
    } else {
        FileKind::Unknown
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_below_a_config_base_are_told_apart() {
        for (relative, expected) in [
            ("config", FileKind::Config),
            ("backups/etcd/main/1", FileKind::Backup),
            ("kops-version.txt", FileKind::Known),
            ("instancegroup/config", FileKind::Known),
            ("config.bak", FileKind::Unknown),
            ("backups-old/1", FileKind::Unknown),
            ("nested/config", FileKind::Unknown),
        ] {
            assert_eq!(classify(relative), expected, "{relative}");
        }
    }

    #[test]
    fn only_kops_own_names_count_in_a_key_store() {
        for (relative, expected) in [
            ("private/kubernetes-ca/keyset.yaml", true),
            ("private/ca/6871.key", true),
            ("issued/ca/6871.crt", true),
            ("ssh/public/admin/f2f08f05", true),
            ("private/ca/6871.crt", false),
            ("private/ca/server.key", false),
            ("private/ca/.key", false),
            ("keyset.yaml", false),
        ] {
            assert_eq!(is_key_file(relative), expected, "{relative}");
        }
    }
}
