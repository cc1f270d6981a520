//! What a review asks, and the answer in the form that the API server takes.

use kube::ResourceExt;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, Operation};

use crate::error::{Error, Recovery, Result, Violation, ViolationKind, Violations};
use crate::model::carried::to_json;
use crate::model::cluster::Cluster;

/// A write of a Cluster that is to be judged.
#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub(super) new: &'a Cluster,
    /// `None` for a creation.
    pub(super) old: Option<&'a Cluster>,
}

impl<'a> Question<'a> {
    /// `None` for a request that passes unseen.
    pub(super) fn of(request: &'a AdmissionRequest<Cluster>) -> Result<Option<Self>> {
        if request.kind.group != "kubermatic.k8c.io" || request.kind.kind != "Cluster" {
            return Err(Error::invalid("this webhook is only for the Clusters of kubermatic.k8c.io"));
        }
        let question = match (&request.operation, &request.object, &request.old_object) {
            (Operation::Delete | Operation::Connect, ..) => return Ok(None),
            (Operation::Create, Some(new), _) => Self { new, old: None },
            (Operation::Update, Some(new), Some(old)) => Self { new, old: Some(old) },
            _ => return Err(Error::invalid("the review lacks its object or oldObject")),
        };
        // Only the stored object tells: the API server clears the timestamp of a new one after asking.
        let is_being_deleted = question.old.is_some_and(|old| old.metadata.deletion_timestamp.is_some());
        let is_of_subresource = request.sub_resource.as_ref().is_some_and(|name| !name.is_empty());
        Ok((!is_being_deleted && !is_of_subresource).then_some(question))
    }

    pub(super) fn changes_cloud(self) -> bool {
        self.old.is_none_or(|old| old.spec.cloud != self.new.spec.cloud)
    }
}

/// What has been found out about a write.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) faults: Violations,
    pub(super) warnings: Vec<String>,
    /// The Cluster with its defaults.
    pub(super) defaulted: Option<Cluster>,
}

impl Verdict {
    /// Notes a provider's refusal. One that a retry may end is no fault of the Cluster's, and is returned.
    pub(super) fn add_refusal(&mut self, path: &str, error: Error) -> Result<()> {
        if error.recovery() != Recovery::FixInput {
            return Err(error);
        }
        for violation in violations_of(path, &error) {
            if !self.faults.0.contains(&violation) {
                self.faults.0.push(violation);
            }
        }
        Ok(())
    }

    pub(super) fn into_response(
        self,
        mut response: AdmissionResponse,
        cluster: &Cluster,
    ) -> AdmissionResponse {
        response.warnings = Some(self.warnings).filter(|warnings| !warnings.is_empty());
        if let Err(error) = self.faults.finish(format_args!("Cluster {}", cluster.name_any())) {
            return refusal(response, &error);
        }
        let patch = self.defaulted.map(|defaulted| json_patch::diff(&to_json(cluster), &to_json(&defaulted)));
        match patch.filter(|patch| !patch.is_empty()).map(|patch| response.clone().with_patch(patch)) {
            None => response,
            Some(Ok(patched)) => patched,
            Some(Err(_)) => refusal(response, &Error::invalid("the defaults cannot be written as a patch")),
        }
    }
}

/// The error's own violations, or else one at `path`.
pub(super) fn violations_of(path: &str, error: &Error) -> Vec<Violation> {
    match error.violations() {
        [] => vec![Violation::new(ViolationKind::Invalid, path, format!("{error:#}"))],
        own => own.to_vec(),
    }
}

pub(super) fn refusal(response: AdmissionResponse, error: &Error) -> AdmissionResponse {
    let mut response = response.deny(format_args!("{error:#}"));
    response.result.code = if error.recovery() == Recovery::FixInput { 400 } else { 503 };
    response
}
