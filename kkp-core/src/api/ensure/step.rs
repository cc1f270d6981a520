//! Decides what it takes to make a stored object as desired. Nothing here does I/O.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::applied;
use super::desired::{Desired, Mode};
use crate::api::field_change::field_changes;
use crate::api::patch::conditional_diff;
use crate::api::report::{Change, Outcome};
use crate::model::carried::to_json;

pub(super) enum Step {
    Create,
    Patch(Value),
    Apply {
        configuration: Value,
        manager: String,
        creates: bool,
    },
    Keep,
    /// It differs, but may only ever be created.
    KeepDrifted,
}

impl Step {
    pub(super) fn needed(desired: &Desired, stored: Option<&DynamicObject>) -> Self {
        if let Mode::Apply(manager) = &desired.mode {
            return Self::to_apply(desired, manager, stored);
        }
        let Some(stored) = stored else { return Self::Create };
        if matches!(desired.mode, Mode::CreateOnly) {
            return if desired.is_within(stored) { Self::Keep } else { Self::KeepDrifted };
        }
        let before = to_json(stored);
        conditional_diff(&before, &desired.laid_over(&before)).map_or(Self::Keep, Self::Patch)
    }

    fn to_apply(desired: &Desired, manager: &str, stored: Option<&DynamicObject>) -> Self {
        let mut configuration = applied::configuration(desired, manager);
        if let Some(stored) = stored {
            if applied::is_in_force(&configuration, manager, stored) {
                return Self::Keep;
            }
            configuration["metadata"]["resourceVersion"] = stored.metadata.resource_version.clone().into();
        }
        Self::Apply { configuration, manager: manager.into(), creates: stored.is_none() }
    }

    /// The report's line about taking this step.
    pub(super) fn change(&self, desired: &Desired, stored: Option<&DynamicObject>) -> Change {
        let outcome = match self {
            Self::Create | Self::Apply { creates: true, .. } => Outcome::Created,
            Self::Patch(_) | Self::Apply { .. } => Outcome::Updated,
            Self::Keep => return desired.change(Outcome::Unchanged),
            Self::KeepDrifted => Outcome::Drifted,
        };
        let before = stored.map_or_else(|| json!({"metadata": {}}), to_json);
        let mut after = desired.laid_over(&before);
        if !matches!(self, Self::Patch(_)) {
            keep_unmentioned(&mut after, &before);
        }
        let holds_secrets = desired.resource().kind == "Secret";
        let is_secret =
            |path: &str| holds_secrets && (path.starts_with("data") || path.starts_with("stringData"));
        Change { fields: field_changes(&before, &after, &is_secret), ..desired.change(outcome) }
    }
}

/// Only a patch removes the fields that the desired object does not mention.
fn keep_unmentioned(wanted: &mut Value, stored: &Value) {
    match (wanted, stored) {
        (Value::Object(wanted), Value::Object(stored)) => {
            for (key, value) in stored {
                keep_unmentioned(wanted.entry(key).or_insert_with(|| value.clone()), value);
            }
        }
        (Value::Array(wanted), Value::Array(stored)) => {
            wanted.iter_mut().zip(stored).for_each(|(wanted, stored)| keep_unmentioned(wanted, stored));
        }
        _ => {}
    }
}

/// What ensuring `desired` would do to `stored`.
pub fn planned_change(desired: &Desired, stored: Option<&DynamicObject>) -> Change {
    Step::needed(desired, stored).change(desired, stored)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::api::ApiResource;

    use super::*;

    #[test]
    fn the_step_follows_from_the_mode_and_what_is_stored() {
        let object = |data| json!({"metadata": {"name": "settings"}, "data": data});
        let replacing = Desired::from_json(ApiResource::erase::<ConfigMap>(&()), object(json!({"a": "1"})));
        let merging = replacing.clone().merging("data");
        let create_only = replacing.clone().create_only();
        for (desired, stored, outcome) in [
            (&replacing, None, Outcome::Created),
            (&replacing, Some(json!({"a": "1"})), Outcome::Unchanged),
            (&replacing, Some(json!({"a": "1", "b": "2"})), Outcome::Updated),
            (&merging, Some(json!({"a": "1", "b": "2"})), Outcome::Unchanged),
            (&merging, Some(json!({"a": "0"})), Outcome::Updated),
            (&create_only, Some(json!({"a": "1", "b": "2"})), Outcome::Unchanged),
            (&create_only, Some(json!({"a": "0"})), Outcome::Drifted),
        ] {
            let stored = stored.map(|data| serde_json::from_value(object(data)).unwrap());
            assert_eq!(planned_change(desired, stored.as_ref()).outcome, outcome, "{stored:?}");
        }
    }
}
