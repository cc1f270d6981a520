//! Reads and writes clusters.

use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::__private::syntax::names;
use kkp_core::{Error, ErrorKind, Result, Violation, ViolationKind};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use tokio::sync::OnceCell;

use super::collection::{Collection, Prior, Rules};
use super::other_clusters::{IfDenied, ReferencedPath};
use super::store::Clientset;
use crate::backend::listing::Listing;
use crate::backend::namespace::ClusterNamespace;
use crate::backend::storage::Backend;
use crate::model::Cluster;
use crate::validation::{Review, UpdateOptions, review_cluster, review_cluster_update, review_groups_in};
use crate::vfs::VfsPath;

struct ClusterRules {
    store: Clientset,
    options: UpdateOptions,
}

/// The fields that say where a cluster's own files are, each with its URL.
fn storage_urls(cluster: &Cluster) -> [(&'static str, &str); 3] {
    let spec = &cluster.spec;
    [("configBase", &spec.config_base), ("keyStore", &spec.key_store), ("secretStore", &spec.secret_store)]
}

/// The names through which a cluster and its groups refer to one another.
fn subnets_and_members(cluster: &Cluster) -> Vec<&String> {
    let subnets = cluster.spec.subnets.iter().map(|subnet| &subnet.name);
    let members = cluster.spec.etcd_clusters.iter().flat_map(|etcd| &etcd.etcd_members);
    subnets.chain(members.map(|member| &member.instance_group)).collect()
}

impl ClusterRules {
    /// Refuses a new or changed URL that leads among another cluster's files.
    ///
    /// A path in another store is not read, since that would take its credentials. Deleting does read it.
    async fn check_paths(&self, new: &Cluster, old: Option<&Cluster>) -> Result<()> {
        let name = new.name_any();
        let others = OnceCell::new();
        let mut violations = Vec::new();
        for (field, url) in storage_urls(new) {
            let is_unchanged = old.is_some_and(|old| storage_urls(old).contains(&(field, url)));
            if url.is_empty() || is_unchanged {
                continue;
            }
            let Ok(place) = self.store.context.path(url) else { continue };
            if let Some(cause) = self.refusal(&name, &place, &others).await? {
                violations.push(Violation::new(ViolationKind::Forbidden, format!("spec.{field}"), cause));
            }
        }
        Error::check(format_args!("Cluster {name}"), violations)
    }

    /// Why a cluster may not name this place, as far as its own store tells.
    async fn refusal(
        &self,
        name: &str,
        place: &VfsPath,
        others: &OnceCell<Vec<ReferencedPath>>,
    ) -> Result<Option<String>> {
        let is_own = self.store.folder(name)?.is_some_and(|folder| folder.relative(place).is_some());
        let conflict = self.store.conflict_in_store(name, place).await?;
        // kOps' own test manifests share a few `memfs://` bases, where nothing lasting can be lost.
        if conflict.is_some() || is_own || !place.is_durable() {
            return Ok(conflict);
        }
        let others =
            others.get_or_try_init(|| self.store.paths_of_other_clusters(name, IfDenied::Skip)).await?;
        let owner = others.iter().find(|other| other.is_base_overlapping(place));
        Ok(owner.map(|owner| format!("{place} overlaps the config base of the cluster {}", owner.cluster)))
    }
}

#[async_trait]
impl Rules<Cluster> for ClusterRules {
    fn apply_defaults(&self, name: &str, cluster: &mut Cluster) {
        if cluster.spec.config_base.is_empty()
            && let Ok(Some(folder)) = self.store.folder(name)
        {
            cluster.spec.config_base = folder.to_string();
        }
    }

    async fn compare_with_others(&self, new: &Cluster, old: Option<&Cluster>) -> Result<Review> {
        let concerns_groups = |old: &&Cluster| subnets_and_members(old) != subnets_and_members(new);
        let Some(old) = old.filter(concerns_groups) else { return Ok(Review::default()) };
        let groups = match self.store.group_storage(&new.name_any())?.list(&Selector::default()).await {
            Err(error) if error.kind() == ErrorKind::Denied => return Ok(Review::default()),
            listing => listing?.items,
        };
        let groups: Vec<_> = groups.iter().map(|(_, group)| group).collect();
        Ok(review_groups_in(new, &groups).since(|| review_groups_in(old, &groups)))
    }

    async fn admit(&self, new: &mut Cluster, prior: Prior<'_, Cluster>) -> Result<Review> {
        let old = prior.stored();
        let review = match prior {
            Prior::Nothing => review_cluster(new),
            Prior::Stored(old) => review_cluster_update(new, old, &self.options),
            Prior::Original => review_cluster(new).excused(),
        };
        // What follows needs a valid name.
        if review.has_errors() {
            return Ok(review);
        }
        let name = new.name_any();
        if let Backend::Rest(client) = &self.store.backend {
            ClusterNamespace::of(client, &name)?;
        }
        let folder = self.store.folder(&name)?.map(|folder| folder.to_string());
        if old.is_some_and(|old| old.spec.config_base.is_empty())
            && folder.as_ref() == Some(&new.spec.config_base)
        {
            new.spec.config_base.clear();
        }
        self.check_paths(new, old).await?;
        Ok(review)
    }
}

impl Clientset {
    pub(super) fn clusters(&self, options: &UpdateOptions) -> Collection<Cluster> {
        Collection {
            storage: self.cluster_storage(),
            rules: Arc::new(ClusterRules { store: self.clone(), options: options.clone() }),
            warnings: self.warnings.clone(),
        }
    }

    /// A cluster. In a folder or bucket, an empty `configBase` reads as the cluster's own folder.
    pub async fn get_cluster(&self, name: &str) -> Result<Cluster> {
        names::check_name("Cluster", name)?;
        self.clusters(&UpdateOptions::new()).get(name).await
    }

    /// The clusters whose labels match. This lists one level of the store and reads the clusters
    /// concurrently, so backups cost nothing. Clusters nested deeper are left out.
    pub async fn list_clusters(&self, selector: &Selector) -> Result<Listing<Cluster>> {
        self.clusters(&UpdateOptions::new()).list(selector, selector).await
    }

    /// Validates and stores a new cluster. Of several that race for a name, exactly one succeeds.
    ///
    /// On the REST back end this makes the namespace if it is missing, and refuses to share it.
    pub async fn create_cluster(&self, cluster: &Cluster) -> Result<Cluster> {
        self.clusters(&UpdateOptions::new()).create(cluster).await
    }

    /// Stores a cluster that was read and changed. If it is stale, that is a `Conflict`.
    pub async fn update_cluster(&self, cluster: &Cluster) -> Result<Cluster> {
        self.update_cluster_with(cluster, &UpdateOptions::new()).await
    }

    /// Like [`update_cluster`](Self::update_cluster), with the further rules for a running cluster.
    pub async fn update_cluster_with(&self, cluster: &Cluster, options: &UpdateOptions) -> Result<Cluster> {
        self.clusters(options).update(cluster).await
    }

    /// Reads, changes and updates a cluster. After a conflict it starts again, so `change` may run
    /// several times. An error from it ends the call.
    pub async fn modify_cluster(
        &self,
        name: &str,
        change: impl FnMut(&mut Cluster) -> Result<()> + Send,
    ) -> Result<Cluster> {
        names::check_name("Cluster", name)?;
        Ok(self.clusters(&UpdateOptions::new()).modify(name, None, change).await?.object)
    }

    /// Overwrites an existing cluster whatever its version, as from a manifest. This also repairs one that
    /// cannot be read.
    pub async fn replace_cluster(&self, cluster: &Cluster) -> Result<Cluster> {
        self.clusters(&UpdateOptions::new()).replace(cluster).await
    }

    /// On the REST back end, the API of a cluster's namespace for one of the kinds in
    /// [`model`](crate::model), to watch or patch. It bypasses validation. Other back ends have none.
    pub fn api<K>(&self, cluster: &str) -> Result<Api<K>>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        let Backend::Rest(client) = &self.backend else {
            return Err(Error::new(ErrorKind::Unsupported, "only the REST back end can watch and patch"));
        };
        Ok(Api::namespaced(client.clone(), &ClusterNamespace::of(client, cluster)?.name))
    }
}
