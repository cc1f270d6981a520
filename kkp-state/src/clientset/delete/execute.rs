//! Makes the plan for deleting a cluster, and carries it out.

use futures::{StreamExt, TryStreamExt, stream};
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::plan::{DeleteOptions, DeletePlan, Kind, Target};
use crate::backend::namespace::ClusterNamespace;
use crate::backend::rest::{RestClusters, RestStorage};
use crate::backend::storage::{Backend, Storage};
use crate::clientset::store::Clientset;
use crate::model::{Document, InstanceGroup, Keyset, SshCredential};
use crate::validation::UpdateOptions;

/// All objects of one kind in the namespace, broken ones included.
async fn targets_of<T: Document>(namespace: &ClusterNamespace, kind: Kind) -> Result<Vec<Target>> {
    let storage = RestStorage { namespace: namespace.clone() };
    let listing = Storage::<T>::list(&storage, &Selector::default()).await?;
    let good = listing.items.into_iter().map(|(name, _)| name);
    let broken = listing.broken.into_iter().map(|broken| broken.name);
    Ok(good.chain(broken).map(|name| Target::Object(kind, name)).collect())
}

impl Clientset {
    /// Works out what deleting a cluster's state would remove. This only reads.
    ///
    /// It is blocked by a file that is not kOps', by a `configBase`, `keyStore` or `secretStore` that is
    /// another cluster's or the store's root, by another cluster that keeps files among this one's, and by
    /// a namespace shared with another cluster.
    pub async fn plan_delete(&self, name: &str, options: &DeleteOptions) -> Result<DeletePlan> {
        self.folder(name)?;
        let cluster = self.clusters(&UpdateOptions::new()).find(name).await?;
        let version = cluster.as_ref().and_then(ResourceExt::resource_version);
        let mut plan = DeletePlan {
            cluster: name.into(),
            version,
            options: options.clone(),
            targets: Vec::new(),
            kept: Vec::new(),
            blockers: Vec::new(),
        };
        if let Some(cluster) = &cluster {
            self.plan_files(name, cluster, &mut plan).await?;
        }
        if let Backend::Rest(client) = &self.backend {
            let namespace = ClusterNamespace::of(client, name)?;
            let other = namespace.occupancy().await?.other_cluster;
            if cluster.is_some() {
                if let Some(other) = &other {
                    plan.blockers
                        .push(format!("it shares its namespace, and so its groups and keys, with {other}"));
                }
                plan.targets.extend(targets_of::<Keyset>(&namespace, Kind::Keyset).await?);
                plan.targets.extend(targets_of::<InstanceGroup>(&namespace, Kind::InstanceGroup).await?);
                plan.targets.extend(targets_of::<SshCredential>(&namespace, Kind::SshCredential).await?);
                plan.targets.push(Target::Object(Kind::Cluster, name.into()));
            }
            if other.is_none() && namespace.own_namespace().await?.is_some() {
                plan.targets.push(Target::Object(Kind::Namespace, namespace.name));
            }
        }
        Ok(plan)
    }

    /// Deletes a cluster's state, not its cloud resources. An interrupted call can be repeated.
    ///
    /// Everything is checked again first. If the cluster has changed, or has gained anything but
    /// backups since the plan was made, that is a `Conflict` and nothing is removed.
    pub async fn delete_cluster(&self, plan: &DeletePlan) -> Result<()> {
        plan.check()?;
        let fresh = self.plan_delete(&plan.cluster, &plan.options).await?;
        fresh.check()?;
        if fresh.goes_beyond(plan) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("cluster {} has changed since its deletion was planned", plan.cluster),
            ));
        }
        let (last, first): (Vec<_>, Vec<_>) = fresh.targets.iter().partition(|target| target.goes_last());
        // One future for each of thousands of backups would take more memory than all else.
        let removals = stream::iter(0..first.len()).map(|index| self.remove(&plan.cluster, first[index]));
        removals.buffer_unordered(self.concurrency().max(1)).try_collect::<()>().await?;
        for target in last {
            self.remove(&plan.cluster, target).await?;
        }
        Ok(())
    }

    async fn remove(&self, cluster: &str, target: &Target) -> Result<()> {
        match target {
            Target::File(file) | Target::Backup(file) | Target::Last(file) => file.remove().await,
            Target::Object(kind, name) => self.remove_object(cluster, *kind, name).await,
        }
    }

    async fn remove_object(&self, cluster: &str, kind: Kind, name: &str) -> Result<()> {
        let Backend::Rest(client) = &self.backend else {
            return Err(Error::invalid("the plan is for another store"));
        };
        let storage = RestStorage::new(client, cluster)?;
        match kind {
            Kind::Keyset => Storage::<Keyset>::remove(&storage, name).await,
            Kind::InstanceGroup => Storage::<InstanceGroup>::remove(&storage, name).await,
            Kind::SshCredential => Storage::<SshCredential>::remove(&storage, name).await,
            Kind::Cluster => RestClusters(client.clone()).remove(name).await,
            Kind::Namespace => storage.namespace.remove_own_namespace().await,
        }
    }
}
