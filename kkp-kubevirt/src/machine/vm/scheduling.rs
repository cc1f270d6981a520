//! Where a VM may run.

use serde_json::{Value, json};

use super::metadata::DEPLOYMENT_LABEL;
use crate::machine::spec::settings::{NodeAffinity, SpreadConstraint};
use crate::machine::spec::vars::text;

pub(super) fn affinity(preset: &NodeAffinity) -> Value {
    let key = text(&preset.key);
    let expression = match preset.values.iter().map(text).collect::<Vec<_>>() {
        values if values.is_empty() => json!({"key": key, "operator": "Exists"}),
        values => json!({"key": key, "operator": "In", "values": values}),
    };
    let term = json!({"matchExpressions": [expression]});
    match text(&preset.kind).to_lowercase().as_str() {
        "hard" => {
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
        }
        "soft" => {
            json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}})
        }
        _ => json!({}),
    }
}

pub(super) fn spread(constraints: &[SpreadConstraint], deployment: &str) -> Value {
    let constraint = |max_skew: i32, key: &str, otherwise: &str| {
        let selector = json!({"matchLabels": {DEPLOYMENT_LABEL: deployment}});
        json!({"maxSkew": max_skew, "topologyKey": key, "whenUnsatisfiable": otherwise, "labelSelector": selector})
    };
    if constraints.is_empty() {
        return json!([constraint(1, "kubernetes.io/hostname", "ScheduleAnyway")]);
    }
    let given = |given: &SpreadConstraint| {
        constraint(
            text(&given.max_skew).parse().unwrap_or(1),
            text(&given.topology_key),
            text(&given.when_unsatisfiable),
        )
    };
    constraints.iter().map(given).collect()
}
