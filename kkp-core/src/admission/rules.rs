//! The rules that hold for a Cluster of any provider. Nothing here does I/O, and no message quotes a value
//! from a provider's block.

use kube::ResourceExt;
use serde_json::Value;

use crate::error::Violations;
use crate::model::carried::{Field, to_json};
use crate::model::cluster::Cluster;
use crate::model::seed::Datacenter;
use crate::syntax::names;

const PROJECT_LABEL: &str = "project-id";
const PROJECT_PATH: &str = "metadata.labels.project-id";
const LONGEST_NAME: usize = 36;
const CSI_IN_USE: &str = "CSIAddonInUse";

fn project(cluster: &Cluster) -> &str {
    cluster.labels().get(PROJECT_LABEL).map_or("", String::as_str)
}

pub(super) fn demands_no_csi_driver(datacenter: &Datacenter) -> bool {
    datacenter.spec.extra.get("disableCsiDriver") == Some(&Value::Bool(true))
}

pub(super) fn of_creation(cluster: &Cluster, found: &mut Violations) {
    // The API server has not made up a name from `generateName` yet when it asks for defaults.
    if let Some(name) = cluster.metadata.name.as_deref().filter(|name| !name.is_empty())
        && !(names::is_label(name) && name.len() <= LONGEST_NAME && name.starts_with(char::is_alphabetic))
    {
        let rule = format!(
            "must be a letter and then lower-case letters, digits and inner dashes, {LONGEST_NAME} at most"
        );
        found.invalid("metadata.name", rule);
    }
    found.require(PROJECT_PATH, !project(cluster).is_empty());
}

pub(super) fn of_update(old: &Cluster, new: &Cluster, found: &mut Violations) {
    const FIXED: &str = "cannot be changed";
    if !project(old).is_empty() && project(new) != project(old) {
        found.forbidden(PROJECT_PATH, FIXED);
    }
    if new.spec.cloud.dc != old.spec.cloud.dc {
        found.forbidden("spec.cloud.dc", FIXED);
    }
    if let (Ok(before), Ok(after)) = (old.spec.cloud.provider(), new.spec.cloud.provider())
        && before != after
    {
        found.forbidden("spec.cloud", format!("the provider {FIXED} from {before} to {after}"));
    }

    let has_external_provider = |cluster: &Cluster| {
        cluster.spec.extra.get("features").is_some_and(|features| features["externalCloudProvider"] == true)
    };
    if has_external_provider(old) && !has_external_provider(new) {
        found.forbidden("spec.features.externalCloudProvider", "cannot be switched off");
    }
    let may_use_csi =
        old.status.conditions.get(CSI_IN_USE).is_some_and(|condition| condition.status != "False");
    if new.spec.disable_csi_driver && !old.spec.disable_csi_driver && may_use_csi {
        found.forbidden(
            "spec.disableCsiDriver",
            format!("cannot be set until the condition {CSI_IN_USE} is False"),
        );
    }
}

/// Whether an update switches the CSI driver on, which the datacenter may forbid.
pub(super) fn enables_csi_driver(old: &Cluster, new: &Cluster) -> bool {
    old.spec.disable_csi_driver && !new.spec.disable_csi_driver
}

pub(super) fn of_enabled_csi_driver(datacenter: &Datacenter, found: &mut Violations) {
    if demands_no_csi_driver(datacenter) {
        found.forbidden("spec.disableCsiDriver", "must stay true in this datacenter");
    }
}

/// Returns the provider's name, if the Cluster is sound enough to be shown to it.
pub(super) fn of_cloud<'a>(
    cluster: &'a Cluster,
    datacenter: Option<&Datacenter>,
    found: &mut Violations,
) -> Option<&'a str> {
    let cloud = &cluster.spec.cloud;
    let earlier_faults = found.0.len();
    cluster.check("", found);
    if found.require("spec.cloud.dc", !cloud.dc.is_empty()) && datacenter.is_none() {
        found.invalid("spec.cloud.dc", format!("the Seed has no datacenter {:?}", cloud.dc));
    }
    let Ok(provider) = cloud.provider() else {
        found.invalid(
            "spec.cloud",
            format!("must have exactly one provider block, not {}", cloud.providers().count()),
        );
        return None;
    };
    if datacenter.is_some_and(|datacenter| !to_json(&datacenter.spec)[provider].is_object()) {
        found.invalid(format!("spec.cloud.{provider}"), format!("does not fit the datacenter {}", cloud.dc));
    }
    let reference = &to_json(cloud)[provider]["credentialsReference"];
    let has = |key: &str| reference[key].as_str().is_some_and(|text| !text.is_empty());
    if has("name") != has("namespace") {
        found.required(
            format!("spec.cloud.{provider}.credentialsReference"),
            "needs both a name and a namespace",
        );
    }
    let is_sound = found.0.len() == earlier_faults;

    if !["", provider].contains(&cloud.provider_name.as_str()) {
        found.invalid("spec.cloud.providerName", format!("must be {provider}, like the provider block"));
    }
    is_sound.then_some(provider)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cluster(patch: &Value) -> Cluster {
        let mut cluster = json!({
            "metadata": {"name": "a", "labels": {"project-id": "p"}},
            "spec": {"cloud": {"dc": "dc", "hetzner": {}}, "features": {"externalCloudProvider": true}},
            "status": {"conditions": {"CSIAddonInUse": {"status": "Unknown"}}},
        });
        json_patch::merge(&mut cluster, patch);
        Cluster::from_json(cluster)
    }

    #[test]
    fn each_rule_reports_its_own_path() {
        let datacenter = Datacenter::from_json(json!({"spec": {"hetzner": {}}}));
        let cloud = |cloud| json!({"spec": {"cloud": cloud}});
        for (patch, expected) in [
            (json!({}), &[][..]),
            (json!({"metadata": {"name": "1a"}}), &["metadata.name"]),
            (json!({"metadata": {"labels": null}}), &[PROJECT_PATH, PROJECT_PATH]),
            (json!({"spec": {"features": null}}), &["spec.features.externalCloudProvider"]),
            (json!({"spec": {"disableCsiDriver": true}}), &["spec.disableCsiDriver"]),
            (cloud(json!({"dc": "other"})), &["spec.cloud.dc"]),
            (cloud(json!({"aws": {}})), &["spec.cloud"]),
            (cloud(json!({"aws": {}, "hetzner": null})), &["spec.cloud", "spec.cloud.aws"]),
            (cloud(json!({"providerName": "aws"})), &["spec.cloud.providerName"]),
            (
                cloud(json!({"hetzner": {"credentialsReference": {"name": "a"}}})),
                &["spec.cloud.hetzner.credentialsReference"],
            ),
        ] {
            let mut found = Violations::default();
            of_creation(&cluster(&patch), &mut found);
            of_update(&cluster(&json!({})), &cluster(&patch), &mut found);
            of_cloud(&cluster(&patch), Some(&datacenter), &mut found);
            assert_eq!(found.0.iter().map(|fault| &fault.path).collect::<Vec<_>>(), expected, "{patch}");
        }
    }
}
