use std::collections::BTreeSet;
use std::fmt;

use kkp_core::__private::api::concurrently;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;

use super::{Clientset, UpdateOptions};
use crate::backend::namespace::Home;
use crate::backend::rest::{RestClusters, RestShelf};
use crate::backend::{Backend, Shelf};
use crate::model::{Document, SshCredential};
use crate::vfs::VfsPath;
use crate::{InstanceGroup, Keyset};

/// What to spare when a cluster's state is deleted.
#[derive(Clone, Debug, Default)]
pub struct DeleteOptions {
    pub(super) keeps_backups: bool,
}

impl DeleteOptions {
    /// Nothing: etcd's backups go too, as with kOps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps everything under `backups/`.
    #[must_use]
    pub fn keeping_backups(mut self) -> Self {
        self.keeps_backups = true;
        self
    }
}

/// What deleting a cluster's state would remove, and what stands in the way. It displays as a list.
#[derive(Clone, Debug)]
#[must_use = "nothing is deleted until the plan is given to `Clientset::delete_cluster`"]
pub struct DeletePlan {
    cluster: String,
    version: Option<String>,
    pub(super) options: DeleteOptions,
    pub(super) targets: Vec<Target>,
    pub(super) kept: Vec<String>,
    pub(super) blockers: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Target {
    File(VfsPath),
    Backup(VfsPath),
    /// A `config`. It goes after all else, so that an interrupted deletion can be repeated.
    Last(VfsPath),
    Object(Kind, String),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Keyset,
    InstanceGroup,
    SshCredential,
    Cluster,
    Namespace,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(file) | Self::Backup(file) | Self::Last(file) => file.fmt(f),
            Self::Object(kind, name) => write!(f, "{kind:?} {name}"),
        }
    }
}

impl DeletePlan {
    /// The URLs of the files and the names of the objects that would go. An absent cluster has none.
    pub fn removals(&self) -> Vec<String> {
        self.targets.iter().map(Target::to_string).collect()
    }

    /// The URLs of the files in the cluster's places that would stay.
    pub fn kept(&self) -> &[String] {
        &self.kept
    }

    /// Why the plan cannot be applied, such as a file that is not kOps'.
    pub fn blockers(&self) -> &[String] {
        &self.blockers
    }

    /// An error that names the blockers, if there are any.
    pub fn check(&self) -> Result<()> {
        if self.blockers.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "refusing to delete cluster {}: {}",
            self.cluster,
            self.blockers.join("; ")
        )))
    }
}

impl fmt::Display for DeletePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.targets.iter().try_for_each(|target| writeln!(f, "delete  {target}"))?;
        self.kept.iter().try_for_each(|file| writeln!(f, "keep    {file}"))?;
        self.blockers.iter().try_for_each(|cause| writeln!(f, "blocked {cause}"))
    }
}

async fn names<T: Document>(home: &Home, kind: Kind) -> Result<Vec<Target>> {
    let listing = Shelf::<T>::list(&RestShelf(home.clone()), &Selector::default()).await?;
    let names = listing
        .items
        .into_iter()
        .map(|(name, _)| name)
        .chain(listing.broken.into_iter().map(|broken| broken.name));
    Ok(names.map(|name| Target::Object(kind, name)).collect())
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
            let home = Home::of(client, name)?;
            let (_, other) = home.residents().await?;
            if cluster.is_some() {
                plan.blockers.extend(other.as_ref().map(|other| {
                    format!("it shares its namespace, and so its groups and keys, with {other}")
                }));
                plan.targets.extend(names::<Keyset>(&home, Kind::Keyset).await?);
                plan.targets.extend(names::<InstanceGroup>(&home, Kind::InstanceGroup).await?);
                plan.targets.extend(names::<SshCredential>(&home, Kind::SshCredential).await?);
                plan.targets.push(Target::Object(Kind::Cluster, name.into()));
            }
            if other.is_none() && home.own_namespace().await?.is_some() {
                plan.targets.push(Target::Object(Kind::Namespace, home.namespace));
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
        let (fresh, agreed) =
            (self.plan_delete(&plan.cluster, &plan.options).await?, BTreeSet::from_iter(plan.removals()));
        fresh.check()?;
        let is_new =
            |target: &Target| !matches!(target, Target::Backup(_)) && !agreed.contains(&target.to_string());
        if fresh.targets.iter().any(is_new) || (fresh.version.is_some() && fresh.version != plan.version) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("cluster {} has changed since its deletion was planned", plan.cluster),
            ));
        }
        let (last, first): (Vec<_>, Vec<_>) = fresh.targets.iter().partition(|target| {
            matches!(target, Target::Last(_) | Target::Object(Kind::Cluster | Kind::Namespace, _))
        });
        let removals = first.into_iter().map(|target| self.remove(&plan.cluster, target)).collect();
        concurrently(self.context.settings.concurrency, removals)
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        for target in last {
            self.remove(&plan.cluster, target).await?;
        }
        Ok(())
    }

    async fn remove(&self, cluster: &str, target: &Target) -> Result<()> {
        let (client, kind, name) = match (target, &self.backend) {
            (Target::File(file) | Target::Backup(file) | Target::Last(file), _) => {
                return file.remove().await;
            }
            (Target::Object(kind, name), Backend::Rest(client)) => (client, kind, name),
            (Target::Object(..), Backend::Files(_)) => {
                return Err(Error::invalid("the plan is for another store"));
            }
        };
        let shelf = RestShelf(Home::of(client, cluster)?);
        match kind {
            Kind::Keyset => Shelf::<Keyset>::remove(&shelf, name).await,
            Kind::InstanceGroup => Shelf::<InstanceGroup>::remove(&shelf, name).await,
            Kind::SshCredential => Shelf::<SshCredential>::remove(&shelf, name).await,
            Kind::Cluster => RestClusters(client.clone()).remove(name).await,
            Kind::Namespace => shelf.0.remove_own_namespace().await,
        }
    }
}
