//! Reads and writes a cluster's instance groups.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::{ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::collection::{Collection, Prior, Rules};
use super::store::Clientset;
use crate::backend::listing::Listing;
use crate::model::{CLUSTER_LABEL, InstanceGroup};
use crate::validation::{Review, review_group, review_group_in};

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
}

struct GroupRules {
    cluster: String,
    store: Clientset,
}

#[async_trait]
impl Rules<InstanceGroup> for GroupRules {
    fn apply_defaults(&self, _name: &str, group: &mut InstanceGroup) {
        group.labels_mut().insert(CLUSTER_LABEL.into(), self.cluster.clone());
    }

    async fn compare_with_others(&self, new: &InstanceGroup, old: Option<&InstanceGroup>) -> Result<Review> {
        let Some(old) = old else {
            return Ok(review_group_in(&self.store.get_cluster(&self.cluster).await?, new));
        };
        if old.spec.subnets == new.spec.subnets && old.spec.role == new.spec.role {
            return Ok(Review::default());
        }
        match self.store.get_cluster(&self.cluster).await {
            Ok(cluster) => Ok(review_group_in(&cluster, new).since(|| review_group_in(&cluster, old))),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            // A group stays editable whatever is wrong with its cluster.
            Err(_) => Ok(Review::default()),
        }
    }

    async fn admit(&self, new: &mut InstanceGroup, prior: Prior<'_, InstanceGroup>) -> Result<Review> {
        let old = prior.stored();
        let review = review_group(new, Some(&self.cluster));
        let review = match prior {
            Prior::Nothing => review,
            Prior::Stored(old) => review.since(|| review_group(old, Some(&self.cluster))),
            Prior::Original => review.excused(),
        };
        if old.is_some_and(|old| !old.labels().contains_key(CLUSTER_LABEL)) {
            new.labels_mut().remove(CLUSTER_LABEL);
            new.metadata.labels.take_if(|labels| labels.is_empty());
        }
        Ok(review)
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
        let groups = Collection {
            storage: self.group_storage(cluster)?,
            rules: Arc::new(GroupRules { cluster: cluster.into(), store: self.clone() }),
            warnings: self.warnings.clone(),
        };
        Ok(InstanceGroups { cluster: cluster.into(), groups })
    }
}

impl InstanceGroups {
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

    /// Overwrites an existing group whatever its version, as from a manifest. This also repairs one that
    /// cannot be read.
    pub async fn replace(&self, group: &InstanceGroup) -> Result<InstanceGroup> {
        self.with_cluster_context(self.groups.replace(group).await)
    }

    /// Deletes a group from the store. Its machines are kOps' business.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.groups.storage.remove(name).await
    }
}
