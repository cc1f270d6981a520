//! Copies a cluster between stores: compare everything, add what is missing, then compare again.

use std::collections::BTreeSet;

use kkp_core::__private::api::concurrently;
use kkp_core::__private::syntax::names;
use kkp_core::{Change, Error, ErrorKind, Outcome, Report, Result};
use kube::ResourceExt;

use super::compare::{Destination, Item, items};
use super::snapshot::{ClusterSnapshot, skipped};
use crate::backend::rest::pruned_fields;
use crate::backend::storage::Backend;
use crate::clientset::collection::Prior;
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document};
use crate::validation::UpdateOptions;

/// How to copy a cluster.
#[derive(Clone, Debug, Default)]
pub struct CopyOptions {
    config_base: Option<String>,
}

impl CopyOptions {
    /// The copy's config base is its folder in the new store. On the REST back end it gets none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the copy this config base. On the REST back end, addons are carried only with one.
    #[must_use]
    pub fn with_config_base(mut self, url: impl Into<String>) -> Self {
        self.config_base = Some(url.into());
        self
    }
}

impl Clientset {
    /// Copies a cluster to another store, with its groups, secrets, keys and addons, and checks the result.
    ///
    /// The copy's `configBase` and backup stores are rewritten, and its secrets and keys go to the default
    /// places. What is not carried is in the report as skipped. Nothing is ever overwritten: if the other
    /// store has anything different under this name, nothing is written. So an interrupted copy can be
    /// repeated. A rule that the original breaks is only a warning. Run `kops update cluster` on the copy only after this has succeeded.
    pub async fn copy_cluster(&self, name: &str, to: &Self, options: &CopyOptions) -> Result<Report> {
        let copy = async {
            let mut snapshot = ClusterSnapshot::take(self, name, to, options.config_base.as_deref()).await?;
            to.admit_copy(&mut snapshot).await?;
            to.receive(snapshot).await
        };
        Box::pin(copy).await.map_err(|error| error.with_context(format_args!("cannot copy cluster {name}")))
    }

    /// Checks that this store can hold everything, and announces the faults that come along.
    async fn admit_copy(&self, snapshot: &mut ClusterSnapshot) -> Result<()> {
        let ClusterSnapshot { cluster, contents, .. } = snapshot;
        let mut review = self.clusters(&UpdateOptions::new()).rules.admit(cluster, Prior::Original).await?;
        let keysets = self.keys(cluster)?.keysets;
        for keyset in &mut contents.keysets {
            review = review.and(keysets.rules.admit(keyset, Prior::Original).await?);
        }
        let groups = self.instance_groups(&cluster.name_any())?.groups;
        for group in &mut contents.groups {
            review = review.and(groups.rules.admit(group, Prior::Original).await?);
        }
        if matches!(self.backend, Backend::Rest(_)) {
            contents
                .groups
                .iter()
                .try_for_each(|group| names::check_name("InstanceGroup", &group.name_any()))?;
            contents.keysets.iter().try_for_each(|keyset| names::check_name("Keyset", &keyset.name_any()))?;
        }
        contents.ssh_keys.iter().try_for_each(|key| ssh::fingerprint(key).map(drop))?;
        if !contents.addons.is_empty() {
            self.addons(cluster)?.check(&contents.addons)?;
        }
        self.warnings.announce(&review.conclude(self.warnings.strictness)?);
        Ok(())
    }

    async fn receive(&self, snapshot: ClusterSnapshot) -> Result<Report> {
        let missing = Destination::read(self, &snapshot).await?.missing(self, &snapshot).await?;
        for stage in missing.chunk_by(|a, b| a.kind() == b.kind()) {
            let writes = stage.iter().map(|item| self.add(&snapshot.cluster, *item)).collect();
            concurrently(self.concurrency(), writes).await.into_iter().collect::<Result<()>>()?;
        }
        let copy = Destination::read(self, &snapshot).await?;
        if let Some(item) = copy.missing(self, &snapshot).await?.first() {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} {} is missing from the copy", item.kind(), item.name()),
            ));
        }

        let mut report = report(&snapshot, &missing);
        report.extend(dropped_fields(std::slice::from_ref(&snapshot.cluster), copy.cluster.as_slice()));
        report.extend(dropped_fields(&snapshot.contents.groups, &copy.contents.groups));
        report.extend(snapshot.left_behind);
        Ok(report)
    }

    async fn add(&self, cluster: &Cluster, item: Item<'_>) -> Result<()> {
        match item {
            Item::Cluster(cluster) => self.clusters(&UpdateOptions::new()).insert(cluster).await.map(drop),
            Item::Keyset(keyset) => self.keys(cluster)?.keysets.insert(keyset).await.map(drop),
            Item::Secret { id, value } => self.secrets(cluster)?.get_or_create(id, value).await.map(drop),
            Item::SshKey(key) => self.ssh_credentials(cluster)?.store(key).await,
            Item::Group(group) => {
                self.instance_groups(&cluster.name_any())?.groups.insert(group).await.map(drop)
            }
            Item::Addons(objects) => self.addons(cluster)?.replace(objects).await,
        }
    }
}

fn report(snapshot: &ClusterSnapshot, written: &[Item<'_>]) -> Report {
    let cluster = snapshot.cluster.name_any();
    let written: BTreeSet<_> = written.iter().map(|item| (item.kind(), item.name())).collect();
    let line = |item: Item<'_>| {
        let outcome =
            if written.contains(&(item.kind(), item.name())) { Outcome::Created } else { Outcome::Unchanged };
        let namespace = (!matches!(item, Item::Cluster(_))).then_some(cluster.as_str());
        Change::new(item.kind(), namespace, item.name(), outcome)
    };
    items(Some(&snapshot.cluster), &snapshot.contents).into_iter().map(line).collect()
}

/// The fields that a CRD has pruned. Both lists have the same objects, sorted by name.
fn dropped_fields<T: Document>(sent: &[T], stored: &[T]) -> Vec<Change> {
    let mut lines = Vec::new();
    for (sent, stored) in sent.iter().zip(stored) {
        for path in pruned_fields(&sent.to_json()["spec"], &stored.to_json()["spec"], "spec") {
            lines.push(skipped(
                "Field",
                &format!("{path} of {}", sent.subject()),
                "the CRD does not know it",
            ));
        }
    }
    lines
}
