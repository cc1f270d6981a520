//! A plan: one step for each object, and the warnings.

use std::fmt;

use kkp_core::{Change, Error, FieldChange, Outcome, Report, Result, Warning};
use kube::ResourceExt;
use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::Value;

use super::difference;
use crate::clientset::addons::StoredAddons;
use crate::clientset::collection::Collection;
use crate::model::{Cluster, Document, InstanceGroup};

/// What applying a manifest or some edits would write. Making it has written nothing.
///
/// It prints each object with the fields that differ, and serialises as `{changes, warnings}`. Neither shows
/// files, scripts, variables, addons or the values of unknown fields.
///
/// ```
/// use kkp_state::{ClusterScope, Edit};
///
/// # #[tokio::main] async fn main() -> kkp_state::Result<()> {
/// # let store = kkp_state::Clientset::open("memfs://state", &kkp_state::VfsContext::new()).await?;
/// # store.create_cluster(&kkp_state::conformance::sample_cluster("shop.example.com")).await?;
/// let plan = store.plan_edits(&ClusterScope::all(), &[Edit::set("spec.kubelet.maxPods", "90")?]).await?;
/// assert_eq!(plan.to_string(), "updated   Cluster shop.example.com\n    + spec.kubelet.maxPods: 90\n");
/// store.apply_plan(&plan).await.into_complete()?;
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use = "nothing is written until the plan is given to `Clientset::apply_plan`"]
pub struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) warnings: Vec<Warning>,
}

pub(super) struct Step {
    pub(super) cluster: String,
    /// The kind, name and outcome, without the fields.
    pub(super) change: Change,
    pub(super) action: Action,
}

/// A write that is conditional on `old`, or on there being no such object.
pub(super) struct Write<T> {
    pub(super) old: Option<T>,
    pub(super) new: T,
}

pub(super) enum Action {
    Nothing,
    /// The object could not be planned. Its change says why.
    Refused,
    Cluster(Box<Write<Cluster>>),
    Group(Box<Write<InstanceGroup>>),
    SshKey {
        cluster: Box<Cluster>,
        key: String,
    },
    Addons {
        cluster: Box<Cluster>,
        old: StoredAddons,
        new: Vec<Value>,
    },
    Prune(Box<InstanceGroup>),
}

impl Step {
    pub(super) fn new(cluster: &str, kind: &str, name: &str, outcome: Outcome, action: Action) -> Self {
        let namespace = (kind != "Cluster").then_some(cluster);
        Self { cluster: cluster.into(), change: Change::new(kind, namespace, name, outcome), action }
    }

    /// The step that stores an object which has been checked.
    pub(super) fn storing<T: Document>(
        cluster: &str,
        collection: &Collection<T>,
        old: Option<T>,
        new: &T,
        action: fn(Box<Write<T>>) -> Action,
    ) -> Self {
        let new = collection.storage.outgoing(old.as_ref(), new);
        let name = new.name_any();
        let (outcome, action) = match &old {
            Some(old) if difference::is_same(old, &new) => (Outcome::Unchanged, Action::Nothing),
            Some(_) => (Outcome::Updated, action(Box::new(Write { old, new }))),
            None => (Outcome::Created, action(Box::new(Write { old, new }))),
        };
        Self::new(cluster, &T::kind(&()), &name, outcome, action)
    }

    pub(super) fn fields(&self) -> Vec<FieldChange> {
        match &self.action {
            Action::Cluster(write) => difference::of_objects(write.old.as_ref(), &write.new),
            Action::Group(write) => difference::of_objects(write.old.as_ref(), &write.new),
            Action::Addons { old, new, .. } => difference::of_addons(&old.objects, new),
            _ => Vec::new(),
        }
    }
}

impl Plan {
    /// What would happen to each object, with the fields that differ. The cluster's name stands in the place
    /// of a namespace.
    pub fn changes(&self) -> Report {
        let with_fields = |step: &Step| {
            let mut change = step.change.clone();
            change.fields = step.fields();
            change
        };
        self.steps.iter().map(with_fields).collect()
    }

    /// What does not stop the plan, but needs a look.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// An error that names the clusters of a fleet that could not be planned, if there are any. The plan lists
    /// them as skipped, and can be applied to the others.
    pub fn check(&self) -> Result<()> {
        let refused = self.steps.iter().filter(|step| matches!(step.action, Action::Refused));
        let names: Vec<_> = refused.map(|step| step.cluster.as_str()).collect();
        if names.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid(format!("the change cannot be made in {}", names.join(", "))))
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.warnings.extend(other.warnings);
    }
}

/// The changes, without the warnings.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.changes())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("changes", &self.changes())
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut plan = serializer.serialize_struct("Plan", 2)?;
        plan.serialize_field("changes", &self.changes())?;
        plan.serialize_field("warnings", &self.warnings)?;
        plan.end()
    }
}
