//! Reads and writes a cluster's instance groups.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::__private::syntax::names;
use kkp_core::Result;
use kube::ResourceExt;
use kube::core::Selector;

use super::collection::{Collection, Rules};
use super::store::Clientset;
use crate::backend::files::{FileStorage, StoredKind};
use crate::backend::listing::Listing;
use crate::backend::rest::RestStorage;
use crate::backend::storage::{Backend, Storage};
use crate::model::{CLUSTER_LABEL, InstanceGroup};
use crate::validation::{NameRule, check_group};

/// The instance groups of one cluster. Each that is read has the label that names the cluster.
///
/// A missing group or cluster is `NotFound`, a taken name `AlreadyExists`, a stale update `Conflict`, and a
/// broken rule `Invalid`.
///
/// ```
/// use kkp_state::InstanceGroup;
/// use kkp_state::model::InstanceGroupSpec;
///
/// # #[tokio::main] async fn main() -> kkp_state::Result<()> {
/// # let store = kkp_state::Clientset::open("memfs://state", &kkp_state::VfsContext::new()).await?;
/// # let cluster = store.create_cluster(&kkp_state::conformance::sample_cluster("shop.example.com")).await?;
/// let groups = store.instance_groups("shop.example.com")?;
/// groups.create(&InstanceGroup::new("nodes", InstanceGroupSpec::default().with_role("Node"))).await?;
/// assert_eq!(groups.get("nodes").await?.spec.role, "Node");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct InstanceGroups {
    cluster: String,
    pub(super) groups: Collection<InstanceGroup>,
    store: Clientset,
}

struct GroupRules {
    cluster: String,
    /// The copy of a stored group keeps its name, even one that a new group could not have.
    names_on_create: NameRule,
}

#[async_trait]
impl Rules<InstanceGroup> for GroupRules {
    fn apply_defaults(&self, _name: &str, group: &mut InstanceGroup) {
        group.labels_mut().insert(CLUSTER_LABEL.into(), self.cluster.clone());
    }

    async fn admit(&self, mut new: InstanceGroup, old: Option<&InstanceGroup>) -> Result<InstanceGroup> {
        let names = if old.is_some() { NameRule::Stored } else { self.names_on_create };
        check_group(&new, Some(&self.cluster), names)?;
        if old.is_some_and(|old| !old.labels().contains_key(CLUSTER_LABEL)) {
            new.labels_mut().remove(CLUSTER_LABEL);
            new.metadata.labels.take_if(|labels| labels.is_empty());
        }
        Ok(new)
    }
}

impl fmt::Debug for InstanceGroups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "InstanceGroups({})", self.cluster)
    }
}

impl Clientset {
    /// The instance groups of the cluster with this name. This makes no request.
    pub fn instance_groups(&self, cluster: &str) -> Result<InstanceGroups> {
        names::check_name("Cluster", cluster)?;
        let storage: Arc<dyn Storage<InstanceGroup>> = match &self.backend {
            Backend::Files(root) => Arc::new(FileStorage {
                folder: root.child(cluster)?.as_cluster_folder().child("instancegroup")?,
                kind: StoredKind::Groups,
            }),
            Backend::Rest(client) => Arc::new(RestStorage::new(client, cluster)?),
        };
        Ok(InstanceGroups {
            cluster: cluster.into(),
            groups: Collection {
                storage,
                rules: Arc::new(GroupRules { cluster: cluster.into(), names_on_create: NameRule::New }),
            },
            store: self.clone(),
        })
    }
}

impl InstanceGroups {
    /// Accepts the names that stored groups have, except on the REST back end, which needs DNS names.
    pub(super) fn collection_for_copies(&self) -> Collection<InstanceGroup> {
        let names_on_create = match self.store.backend {
            Backend::Files(_) => NameRule::Stored,
            Backend::Rest(_) => NameRule::New,
        };
        let rules = Arc::new(GroupRules { cluster: self.cluster.clone(), names_on_create });
        Collection { storage: self.groups.storage.clone(), rules }
    }

    fn with_cluster_context<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.with_context(format_args!("cluster {}", self.cluster)))
    }

    /// A group.
    pub async fn get(&self, name: &str) -> Result<InstanceGroup> {
        self.with_cluster_context(self.groups.get(name).await)
    }

    /// The groups whose labels match. A cluster that does not exist has none.
    pub async fn list(&self, selector: &Selector) -> Result<Listing<InstanceGroup>> {
        self.groups.list(selector, &Selector::default()).await
    }

    /// Validates and stores a new group. The cluster must exist.
    pub async fn create(&self, group: &InstanceGroup) -> Result<InstanceGroup> {
        self.store.get_cluster(&self.cluster).await?;
        self.groups.create(group).await
    }

    /// Stores a group that was read and changed. If it is stale, that is a `Conflict`.
    pub async fn update(&self, group: &InstanceGroup) -> Result<InstanceGroup> {
        self.with_cluster_context(self.groups.update(group).await)
    }

    /// Reads, changes and updates a group. After a conflict it starts again, so `change` may run
    /// several times. An error from it ends the call.
    pub async fn modify(
        &self,
        name: &str,
        change: impl FnMut(&mut InstanceGroup) -> Result<()> + Send,
    ) -> Result<InstanceGroup> {
        Ok(self.with_cluster_context(self.groups.modify(name, None, change).await)?.object)
    }

    /// Overwrites an existing group whatever its version, as from a manifest.
    pub async fn replace(&self, group: &InstanceGroup) -> Result<InstanceGroup> {
        self.with_cluster_context(self.groups.replace(group).await)
    }

    /// Deletes a group from the store. Its machines are kOps' business.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.groups.storage.remove(name).await
    }
}
