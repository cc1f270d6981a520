//! The rules for an instance group.

use kkp_core::__private::syntax::names::{SUBDOMAIN_RULE, is_subdomain};
use kkp_core::{Result, ViolationKind, Warning};

use super::common::{Machines, arn_resource};
use super::node::{Node, review};
use super::review::{Review, Strictness};
use super::{common, components, types};
use crate::model::{CLUSTER_LABEL, Document, InstanceGroup};

const ROLES: [&str; 5] = ["Master", "ControlPlane", "Node", "Bastion", "APIServer"];
const USER_DATA_TYPES: [&str; 8] = [
    "text/cloud-boothook",
    "text/cloud-config",
    "text/cloud-config-archive",
    "text/part-handler",
    "text/upstart-job",
    "text/x-include-once-url",
    "text/x-include-url",
    "text/x-shellscript",
];

impl InstanceGroup {
    /// Checks the rules for a new group. The error lists every violation.
    ///
    /// The group is not compared with its cluster. That gives warnings, from a write or from
    /// [`Manifest::validate`](crate::Manifest::validate).
    pub fn validate(&self) -> Result<()> {
        review_group(self, None).conclude(Strictness::Lenient).map(drop)
    }

    /// What does not stop a write, but needs a look: unknown fields, and rules that depend on kOps' version.
    pub fn warnings(&self) -> Vec<Warning> {
        review_group(self, None).warnings()
    }
}

/// With `cluster`, the group's label may name no other.
pub(crate) fn review_group(group: &InstanceGroup, cluster: Option<&str>) -> Review {
    review(group, |group| {
        let name = group.at("metadata.name");
        let label = group.at("metadata.labels").key(CLUSTER_LABEL);
        name.invalid_if(!is_subdomain(name.required()), SUBDOMAIN_RULE);
        name.forbidden_if(
            name.text() == "config",
            "may not be config: kOps would take the group for a cluster",
        );
        label.forbidden_if(
            label.is_set() && cluster.is_some_and(|cluster| cluster != label.text()),
            "names another cluster",
        );
        let spec = group.at("spec");
        let role = group.at("spec.role");
        role.required();
        let machines = match role.one_of(&ROLES) {
            "Master" | "ControlPlane" => Machines::ControlPlane,
            _ => Machines::Other,
        };
        sizes(&spec, machines);
        machine_settings(&spec);
        labels(&spec, name.text());
        common::node_settings(&spec, machines);
        types::rules(group, InstanceGroup::FIELDS);
        later_checks(&spec.by_version());
    })
}

fn sizes(spec: &Node<'_>, machines: Machines) {
    let is_control_plane = machines == Machines::ControlPlane;
    let min = spec.at("minSize");
    let max = spec.at("maxSize");
    spec.at("subnets").required_if(
        is_control_plane && spec.at("subnets").items().is_empty(),
        "needs a subnet in a control plane",
    );
    for size in [&min, &max] {
        size.invalid_if(
            is_control_plane && size.number() > Some(1),
            "may be at most 1 in a control plane; add groups instead",
        );
    }
    max.forbidden_if(max.number().is_some() && max.number() < min.number(), "may not be below minSize");
}

/// What kOps checks when it updates the cluster, though not when it stores the group.
fn later_checks(spec: &Node<'_>) {
    spec.choices(&[
        ("manager", &["CloudGroup", "Karpenter"]),
        ("cpuCredits", &["standard", "unlimited"]),
        ("instanceInterruptionBehavior", &["terminate", "hibernate", "stop"]),
        ("instanceMetadata.httpTokens", &["optional", "required"]),
        ("gcpProvisioningModel", &["STANDARD", "SPOT"]),
    ]);
    for size in ["minSize", "maxSize", "rootVolumeSize"].map(|key| spec.at(key)) {
        size.invalid_if(size.number().is_some_and(i64::is_negative), "may not be negative");
    }
    // Unlike a cluster's, a group's disabled hook is checked like any other.
    for hook in spec.at("hooks").items().iter().filter(|hook| hook.at("disabled").flag()) {
        common::hook_rules(hook);
    }
    common::warm_pool(&spec.at("warmPool"));
    components::kubelet(&spec.at("kubelet"));
}

fn machine_settings(spec: &Node<'_>) {
    for rate in ["rootVolumeIops", "rootVolumeThroughput"].map(|key| spec.at(key)) {
        rate.invalid_if(rate.number().is_some_and(i64::is_negative), "may not be negative");
    }
    spec.at("tenancy").one_of(&["default", "dedicated", "host"]);
    for volume in spec.at("volumes").items() {
        volume.at("device").required();
        volume.at("size").invalid_if(volume.at("size").number() <= Some(0), "must be above zero");
    }
    for mount in spec.at("volumeMounts").items() {
        for key in ["device", "path", "filesystem"] {
            mount.at(key).required();
        }
        // kOps spells btrfs so.
        mount.at("filesystem").one_of(&["ext4", "xfs", "btfs"]);
    }
    for part in spec.at("additionalUserData").items() {
        for key in ["name", "content", "type"] {
            part.at(key).required();
        }
        part.at("type").one_of(&USER_DATA_TYPES);
    }
    let profile = spec.at("iam.profile");
    profile.invalid_if(
        !profile.value.is_null() && !arn_resource(profile.text()).starts_with("instance-profile/"),
        "must be the ARN of an instance profile",
    );
    for balancer in spec.at("externalLoadBalancers").items() {
        let name = balancer.at("loadBalancerName");
        let group = balancer.at("targetGroupArn");
        balancer.forbidden_if(
            name.is_set() && group.is_set(),
            "may have a loadBalancerName or a targetGroupArn, not both",
        );
        name.invalid_if(name.text().len() > 32, "may have at most 32 characters");
        group.invalid_if(
            group.is_set() && !arn_resource(group.text()).starts_with("targetgroup/"),
            "must be the ARN of a target group",
        );
    }
}

fn labels(spec: &Node<'_>, group: &str) {
    let taints = spec.at("taints").items();
    for (index, taint) in taints.iter().enumerate() {
        let is_malformed = taint
            .text()
            .split_once(':')
            .is_some_and(|(pair, effect)| effect.contains(':') || pair.matches('=').count() > 1);
        taint.invalid_if(is_malformed, "must be key=value:Effect");
        taint.report_if(
            taints[..index].iter().any(|earlier| earlier.value == taint.value),
            ViolationKind::Duplicate,
            "is listed twice",
        );
    }
    for (key, label) in spec.at("nodeLabels").entries() {
        label.invalid_if(key.matches('/').count() > 1, "may have only one slash in its key");
    }
    for (key, label) in spec.at("cloudLabels").entries() {
        if key == "kops.k8s.io/instancegroup" {
            label.invalid_if(label.text() != group, "must be the group's name");
        } else {
            common::reserved_cloud_label(key, &label);
        }
    }
}
