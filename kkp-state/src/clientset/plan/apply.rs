//! Carries out a plan, in an order that an interruption leaves safe.

use std::collections::BTreeSet;
use std::fmt;

use kkp_core::__private::api::concurrently;
use kkp_core::{Change, Error, ErrorKind, Outcome, Report, Result};
use kube::ResourceExt;

use super::difference;
use super::steps::{Action, Plan, Step, Write};
use crate::clientset::collection::{Collection, changed_since_read};
use crate::clientset::manifest_rules::Errors;
use crate::clientset::store::Clientset;
use crate::model::{Document, InstanceGroup};
use crate::validation::UpdateOptions;
use crate::vfs::Condition;

/// How applying a plan went. It prints one line for each object.
#[derive(Debug, Default)]
#[non_exhaustive]
#[must_use = "some writes may have failed"]
pub struct Applied {
    /// What was done, or passed over because of a failure before it.
    pub report: Report,
    /// The writes that failed.
    pub failures: Vec<Failure>,
    /// What [`Plan::check`] said.
    unplanned: Option<Error>,
}

/// A planned write that failed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// What was planned.
    pub change: Change,
    /// Why it failed. An object that was changed since the plan is a `Conflict`, and one that was made since
    /// is `AlreadyExists`.
    pub error: Error,
}

impl Applied {
    /// The report, or an error that names every failure, and every cluster that could not be planned. It has the
    /// kind of the first.
    pub fn into_complete(self) -> Result<Report> {
        let failures = self.failures.into_iter().map(|failure| failure.error);
        let errors = Errors(failures.chain(self.unplanned).collect());
        errors.finish("several writes failed").map(|()| self.report)
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)?;
        self.failures.iter().try_for_each(|failure| writeln!(f, "failed    {:#}", failure.error))
    }
}

/// What a write does if its object has changed since the plan.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfChanged {
    Conflict,
    Overwrite,
}

/// Each stage starts when the one before it has ended, and only for clusters that have had no failure.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Clusters,
    Groups,
    SshKeys,
    Addons,
    Pruning,
}

impl Stage {
    const ALL: [Self; 5] = [Self::Clusters, Self::Groups, Self::SshKeys, Self::Addons, Self::Pruning];

    fn of(action: &Action) -> Option<Self> {
        match action {
            Action::Nothing | Action::Refused => None,
            Action::Cluster(_) => Some(Self::Clusters),
            Action::Group(_) => Some(Self::Groups),
            Action::SshKey { .. } => Some(Self::SshKeys),
            Action::Addons { .. } => Some(Self::Addons),
            Action::Prune(_) => Some(Self::Pruning),
        }
    }
}

impl Clientset {
    /// Writes what was planned on this store, and nothing else. Clusters go concurrently, and one that fails
    /// does not stop the others. Within a cluster the order is Cluster, groups, SSH keys, addons, pruning.
    ///
    /// An object that has changed since the plan is not written: plan again.
    pub async fn apply_plan(&self, plan: &Plan) -> Applied {
        self.run(plan, IfChanged::Conflict).await
    }

    pub(super) async fn run(&self, plan: &Plan, if_changed: IfChanged) -> Applied {
        let not_reached = |step: &Step| match Stage::of(&step.action) {
            Some(_) => Outcome::Skipped("an earlier write for its cluster failed".into()),
            None => step.change.outcome.clone(),
        };
        let mut outcomes: Vec<Result<Outcome>> = plan.steps.iter().map(not_reached).map(Ok).collect();
        let mut failed_clusters = BTreeSet::new();
        for stage in Stage::ALL {
            let is_due = |step: &Step| {
                Stage::of(&step.action) == Some(stage) && !failed_clusters.contains(&step.cluster)
            };
            let due: Vec<_> = (0..plan.steps.len()).filter(|index| is_due(&plan.steps[*index])).collect();
            let writes = due.iter().map(|index| self.perform(&plan.steps[*index], if_changed)).collect();
            for (index, outcome) in due.iter().zip(concurrently(self.concurrency(), writes).await) {
                if outcome.is_err() {
                    failed_clusters.insert(&plan.steps[*index].cluster);
                }
                outcomes[*index] = outcome;
            }
        }

        let mut applied = Applied { unplanned: plan.check().err(), ..Applied::default() };
        for (step, outcome) in plan.steps.iter().zip(outcomes) {
            let mut change = step.change.clone();
            match outcome {
                Ok(outcome) => {
                    if outcome == Outcome::Updated {
                        change.fields = step.fields();
                    }
                    change.outcome = outcome;
                    applied.report.push(change);
                }
                Err(error) if change.namespace.is_none() => applied.failures.push(Failure { change, error }),
                Err(error) => applied.failures.push(Failure {
                    change,
                    error: error.with_context(format_args!("cluster {}", step.cluster)),
                }),
            }
        }
        applied
    }

    /// Each action is boxed, so that thousands of waiting steps stay small.
    async fn perform(&self, step: &Step, if_changed: IfChanged) -> Result<Outcome> {
        match &step.action {
            Action::Nothing | Action::Refused => {}
            Action::Cluster(write) => {
                return Box::pin(store(&self.clusters(&UpdateOptions::new()), write, if_changed)).await;
            }
            Action::Group(write) => {
                return Box::pin(store(&self.instance_groups(&step.cluster)?.groups, write, if_changed))
                    .await;
            }
            Action::SshKey { cluster, key } => Box::pin(self.ssh_credentials(cluster)?.store(key)).await?,
            Action::Addons { cluster, old, new } => {
                let condition = if if_changed == IfChanged::Overwrite {
                    Condition::Always
                } else {
                    old.condition.clone()
                };
                Box::pin(self.addons(cluster)?.write(new, condition)).await?;
            }
            Action::Prune(group) => Box::pin(self.prune(&step.cluster, &step.change.name, group)).await?,
        }
        Ok(step.change.outcome.clone())
    }

    /// No store has a conditional delete, so this looks again just before.
    async fn prune(&self, cluster: &str, name: &str, planned: &InstanceGroup) -> Result<()> {
        let groups = self.group_storage(cluster)?;
        let (cluster, present) = futures::try_join!(self.get_cluster(cluster), groups.find(name))?;
        if cluster.has_etcd_on(name) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("an etcd member was put on InstanceGroup {name} since the plan"),
            ));
        }
        if present.is_some_and(|present| present.object().resource_version() != planned.resource_version()) {
            return Err(changed_since_read::<InstanceGroup>(name));
        }
        groups.remove(name).await
    }
}

async fn store<T: Document>(
    collection: &Collection<T>,
    write: &Write<T>,
    if_changed: IfChanged,
) -> Result<Outcome> {
    let Some(old) = &write.old else { return collection.insert(&write.new).await.map(|_| Outcome::Created) };
    let name = write.new.name_any();
    let stored = match collection.storage.update(&name, old, &write.new).await {
        Err(error) if error.kind() == ErrorKind::Conflict && if_changed == IfChanged::Overwrite => {
            collection.replace(&write.new).await?
        }
        Err(error) if [ErrorKind::Conflict, ErrorKind::NotFound].contains(&error.kind()) => {
            return Err(changed_since_read::<T>(&name));
        }
        stored => stored?,
    };
    // An API server may have dropped all that differed.
    Ok(if difference::is_same(old, &stored) { Outcome::Unchanged } else { Outcome::Updated })
}
