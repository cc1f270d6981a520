//! Works out which files go with a cluster. Only what is known to be kOps' and this cluster's does.

use kkp_core::__private::model::Field;
use kkp_core::__private::{found, yaml};
use kkp_core::Result;
use kube::ResourceExt;
use kube::core::Selector;

use super::Clientset;
use super::delete::{DeletePlan, Target};
use super::places::Store;
use crate::backend::{Backend, files};
use crate::model::ClusterSpec;
use crate::vfs::VfsPath;
use crate::{Cluster, Listing};

const KNOWN_FILES: [&str; 4] = ["config", "cluster.spec", "cluster-completed.spec", "kops-version.txt"];
const KNOWN_FOLDERS: [&str; 8] =
    ["addons", "clusteraddons", "pki", "secrets", "instancegroup", "igconfig", "manifests", "backups"];
const DISCOVERY_FILES: [&str; 2] = ["openid/v1/jwks", ".well-known/openid-configuration"];

pub(super) fn discovery_store(cluster: &Cluster) -> &str {
    cluster
        .spec
        .extra
        .get("serviceAccountIssuerDiscovery")
        .and_then(|discovery| discovery["discoveryStore"].as_str())
        .unwrap_or_default()
}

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
        for store in
            [Store::Secrets, Store::Keys].into_iter().filter(|_| matches!(self.backend, Backend::Files(_)))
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
        let others = if apart.is_empty() && discovery.is_none() {
            Vec::new()
        } else {
            self.places_of_others(name).await?
        };

        for place in apart.into_iter().chain(&folder) {
            let is_own_folder = folder.as_ref().is_some_and(|folder| folder.is_same(place));
            let overlaps = |theirs: &VfsPath| {
                !is_own_folder && (place.relative(theirs).or(theirs.relative(place)).is_some())
            };
            let shared = others
                .iter()
                .find(|(_, theirs)| overlaps(theirs))
                .map(|(other, _)| format!("the cluster {other} keeps files under {place} too"));
            plan.blockers.extend(self.trespass(name, place, true).await?.or(shared));
        }
        if !plan.blockers.is_empty() {
            return Ok(());
        }

        for store in discovery.iter().filter(|store| others.iter().all(|(_, theirs)| !theirs.is_same(store)))
        {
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
        Ok(())
    }

    /// The places that the store's other clusters name, as far as they can be opened.
    async fn places_of_others(&self, name: &str) -> Result<Vec<(String, VfsPath)>> {
        let Listing { mut items, broken } = self.list_clusters(&Selector::default()).await?;
        // A config that cannot be used may still name its places.
        for folder in broken.iter().filter_map(|entry| self.folder(&entry.name).ok().flatten()) {
            let Some(file) = folder.child("config")?.read().await.ok().flatten() else { continue };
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
            let urls = [
                &other.spec.config_base,
                &other.spec.key_store,
                &other.spec.secret_store,
                discovery_store(&other),
            ];
            urls.into_iter()
                .filter_map(|url| Some((other.name_any(), self.context.path(url).ok()?)))
                .collect::<Vec<_>>()
        };
        Ok(others.flat_map(places).collect())
    }
}

/// A `secretStore` or `keyStore` may hold other things, which stay.
async fn plan_store(store: Store, place: &VfsPath, plan: &mut DeletePlan) -> Result<()> {
    for relative in place.list_tree().await? {
        let file = place.join(&relative)?;
        let is_kops = relative.rsplit('/').next().is_some_and(|name| name.starts_with(".kkp-"))
            || match store {
                Store::Keys => {
                    ["private/", "issued/", "ssh/public/"].iter().any(|folder| relative.starts_with(folder))
                }
                Store::Secrets => {
                    !relative.contains('/')
                        && found(file.read().await)?
                            .flatten()
                            .is_some_and(|file| files::unwrap_secret(&file.content).is_some())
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
