//! Plans edits of fields, in one cluster or a fleet.

use kkp_core::__private::api::concurrently;
use kkp_core::{Error, ErrorKind, Outcome, Result};

use super::steps::{Action, Plan, Step, Write};
use crate::backend::listing::Broken;
use crate::clientset::collection::{Collection, Prior};
use crate::clientset::scope::ClusterScope;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document, Edit, InstanceGroup};
use crate::validation::UpdateOptions;

impl Clientset {
    /// Plans these edits, in order, on each cluster of the scope. This only reads.
    ///
    /// A field that kOps lacks, or a value of the wrong type, is `Invalid`. In a fleet, a cluster that cannot be
    /// read or would break a rule is skipped: see [`Plan::check`].
    pub async fn plan_edits(&self, scope: &ClusterScope, edits: &[Edit]) -> Result<Plan> {
        edits.iter().try_for_each(Edit::check::<Cluster>)?;
        let listing = self.stored_clusters(scope).await?;
        let collection = self.clusters(&UpdateOptions::new());
        let plan_one = async |(name, old): (String, Cluster)| {
            let plan = plan_object(&name, &collection, &name, old, edits, Action::Cluster).await;
            (name, plan)
        };
        let plans =
            concurrently(self.clusters_at_once(), listing.items.into_iter().map(plan_one).collect()).await;
        combine(scope, plans, listing.broken)
    }

    /// Like [`plan_edits`](Self::plan_edits), on the group of this name in each cluster. In a fleet, a cluster
    /// without that group is passed over. If none has it, the error is `NotFound`.
    pub async fn plan_group_edits(&self, scope: &ClusterScope, group: &str, edits: &[Edit]) -> Result<Plan> {
        edits.iter().try_for_each(Edit::check::<InstanceGroup>)?;
        let listing = self.stored_clusters(scope).await?;
        let plan_one = async |(cluster, _): (String, Cluster)| {
            let plan = self.plan_group(&cluster, group, edits).await;
            (cluster, plan)
        };
        let mut plans =
            concurrently(self.concurrency(), listing.items.into_iter().map(plan_one).collect()).await;
        if scope.is_fleet() {
            pass_over_missing(group, &mut plans)?;
        }
        combine(scope, plans, listing.broken)
    }

    async fn plan_group(&self, cluster: &str, name: &str, edits: &[Edit]) -> Result<Plan> {
        let collection = self.instance_groups(cluster)?.groups;
        let old = collection.found(name).await?.into_object()?;
        let mut plan = plan_object(cluster, &collection, name, old, edits, Action::Group).await?;
        for warning in &mut plan.warnings {
            warning.message = format!("cluster {cluster}: {}", warning.message);
        }
        Ok(plan)
    }
}

async fn plan_object<T: Document>(
    cluster: &str,
    collection: &Collection<T>,
    name: &str,
    old: T,
    edits: &[Edit],
    action: fn(Box<Write<T>>) -> Action,
) -> Result<Plan> {
    if old.meta().name.as_deref() != Some(name) {
        return Err(Error::invalid(format!("{} is stored under the name {name}", old.subject())));
    }
    let mut new = collection.with_defaults(name, old.clone());
    for edit in edits {
        edit.apply(&mut new)?;
    }
    let warnings = collection.check(&mut new, Prior::Stored(&old)).await?;
    Ok(Plan { steps: vec![Step::storing(cluster, collection, Some(old), &new, action)], warnings })
}

/// Skips the clusters that lack the group. A name that all of them lack is taken for a slip.
fn pass_over_missing(group: &str, plans: &mut [(String, Result<Plan>)]) -> Result<()> {
    let is_missing = |plan: &Result<Plan>| matches!(plan, Err(error) if error.kind() == ErrorKind::NotFound);
    if !plans.is_empty() && plans.iter().all(|(_, plan)| is_missing(plan)) {
        return Err(Error::new(ErrorKind::NotFound, format!("no cluster has an InstanceGroup {group}")));
    }
    for (cluster, plan) in plans.iter_mut().filter(|(_, plan)| is_missing(plan)) {
        let outcome = Outcome::Skipped("the cluster has no such group".into());
        let step = Step::new(cluster, "InstanceGroup", group, outcome, Action::Nothing);
        *plan = Ok(Plan { steps: vec![step], warnings: Vec::new() });
    }
    Ok(())
}

fn combine(scope: &ClusterScope, plans: Vec<(String, Result<Plan>)>, broken: Vec<Broken>) -> Result<Plan> {
    let mut combined = Plan::default();
    for (cluster, plan) in
        plans.into_iter().chain(broken.into_iter().map(|broken| (broken.name, Err(broken.error))))
    {
        match plan {
            Ok(plan) => combined.append(plan),
            Err(error) if scope.is_fleet() => {
                let outcome = Outcome::Skipped(format!("{error:#}"));
                combined.steps.push(Step::new(&cluster, "Cluster", &cluster, outcome, Action::Refused));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(combined)
}
