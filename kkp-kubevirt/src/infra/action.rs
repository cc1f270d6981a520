//! What is to be done with one object of the infra cluster, and doing it.

use std::collections::BTreeSet;

use kkp_core::__private::api::planned_change;
use kkp_core::ensure::Desired;
use kkp_core::{Change, ErrorKind, Outcome, Report, Result, Warning};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::json;

use super::client::InfraClient;

const NOT_INSTALLED: &str = " is not installed";

/// A line of the report, and the write that makes it true.
pub(crate) struct Action {
    pub(crate) change: Change,
    write: Option<Write>,
}

enum Write {
    Ensure {
        desired: Desired,
        stored: Option<DynamicObject>,
        may_lack_crd: bool,
    },
    /// For a change of a field that cannot be patched.
    Replace {
        desired: Desired,
        stored: DynamicObject,
    },
    Delete {
        resource: ApiResource,
        stored: DynamicObject,
    },
    RemoveAnnotation {
        resource: ApiResource,
        stored: DynamicObject,
        key: String,
    },
}

impl Action {
    pub(crate) fn none(change: Change) -> Self {
        Self { change, write: None }
    }

    pub(crate) fn ensure(desired: &Desired, stored: Option<DynamicObject>) -> Self {
        let change = planned_change(desired, stored.as_ref());
        let write = change.is_write().then(|| Write::Ensure {
            desired: desired.clone(),
            stored,
            may_lack_crd: false,
        });
        Self { change, write }
    }

    /// Deletes the stored object, and creates the desired one.
    pub(crate) fn replace(desired: &Desired, stored: DynamicObject) -> Self {
        let change = planned_change(desired, Some(&stored));
        Self { change, write: Some(Write::Replace { desired: desired.clone(), stored }) }
    }

    pub(crate) fn is_write(&self) -> bool {
        self.write.is_some()
    }

    /// What it would write, and over what.
    pub(crate) fn overwrites(&self) -> Option<(&Desired, Option<&DynamicObject>)> {
        match self.write.as_ref()? {
            Write::Ensure { desired, stored, .. } => Some((desired, stored.as_ref())),
            Write::Replace { desired, stored } => Some((desired, Some(stored))),
            Write::Delete { .. } | Write::RemoveAnnotation { .. } => None,
        }
    }

    /// Skips the object if its kind turns out not to be installed.
    pub(crate) fn if_installed(mut self) -> Self {
        if let Some(Write::Ensure { may_lack_crd, .. }) = &mut self.write {
            *may_lack_crd = true;
        }
        self
    }

    pub(crate) fn skip_missing_crd(desired: &Desired) -> Self {
        Self::none(
            desired.change(Outcome::Skipped(format!("{}{NOT_INSTALLED}", desired.resource().api_version))),
        )
    }

    pub(crate) fn delete(resource: ApiResource, stored: DynamicObject) -> Self {
        let change = change_of(&resource, &stored, Outcome::Deleted);
        Self { change, write: Some(Write::Delete { resource, stored }) }
    }

    pub(crate) fn remove_annotation(resource: ApiResource, stored: DynamicObject, key: &str) -> Self {
        let change = change_of(&resource, &stored, Outcome::Updated);
        Self { change, write: Some(Write::RemoveAnnotation { resource, stored, key: key.into() }) }
    }

    /// Each write is conditional on what was read. The result says what was really done.
    pub(crate) async fn apply(self, infra: &InfraClient) -> Result<Change> {
        match self.write {
            None => Ok(self.change),
            Some(Write::Ensure { desired, stored, may_lack_crd }) => {
                match infra.ensurer().converge(&desired, stored).await {
                    Err(error) if may_lack_crd && error.kind() == ErrorKind::NotFound => {
                        Ok(Self::skip_missing_crd(&desired).change)
                    }
                    outcome => Ok(outcome?.change),
                }
            }
            Some(Write::Replace { desired, stored }) => {
                let advice =
                    format!("{desired} differs in a field that cannot change, so it has to be deleted");
                let deletion = infra.ensurer().delete_stored(desired.resource(), &stored).await;
                deletion.map_err(|error| error.with_context(advice))?;
                infra.ensurer().converge(&desired, None).await?;
                Ok(self.change)
            }
            Some(Write::Delete { resource, stored }) => {
                infra.ensurer().delete_stored(&resource, &stored).await
            }
            Some(Write::RemoveAnnotation { resource, stored, key }) => {
                let namespace = stored.namespace().unwrap_or_default();
                let name = stored.name_any();
                let metadata =
                    json!({"resourceVersion": stored.resource_version(), "annotations": {key: null}});
                let patch = Patch::Merge(json!({"metadata": metadata}));
                let api = infra.dynamic_api(&namespace, &resource);
                let action = format!("update {} {namespace}/{name}", resource.kind);
                infra.call(action, api.patch(&name, &PatchParams::default(), &patch)).await?;
                Ok(self.change)
            }
        }
    }
}

/// One warning for each kind that a pass had to skip for lack of its CRD.
pub(crate) fn missing_crd_warnings(report: &Report) -> Vec<Warning> {
    let skipped = report.iter().filter_map(|change| match &change.outcome {
        Outcome::Skipped(reason) if reason.ends_with(NOT_INSTALLED) => Some((&change.kind, reason)),
        _ => None,
    });
    let warning = |(kind, reason)| {
        Warning::new("MissingCRD", format!("no {kind} is made: {reason} in the infra cluster"))
    };
    skipped.collect::<BTreeSet<_>>().into_iter().map(warning).collect()
}

fn change_of(resource: &ApiResource, stored: &DynamicObject, outcome: Outcome) -> Change {
    Change::new(&resource.kind, stored.namespace().as_deref(), stored.name_any(), outcome)
}
