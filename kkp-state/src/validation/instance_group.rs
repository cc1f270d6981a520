//! The rules for an instance group.

use kkp_core::__private::syntax::names::{SUBDOMAIN_RULE, is_subdomain};
use kkp_core::{Result, ViolationKind};

use super::common;
use super::common::Machines;
use super::node::{Node, check};
use crate::model::{CLUSTER_LABEL, InstanceGroup};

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
    /// As in kOps' store, the group is not compared with its cluster: an unknown subnet passes.
    pub fn validate(&self) -> Result<()> {
        check_group(self, None, NameRule::New)
    }
}

/// Which names a group may have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NameRule {
    /// A DNS name other than `config`.
    New,
    /// Whatever name kOps accepted.
    Stored,
}

/// With `cluster`, the group's label may name no other.
pub(crate) fn check_group(group: &InstanceGroup, cluster: Option<&str>, names: NameRule) -> Result<()> {
    let is_new = names == NameRule::New;
    check(group, |group| {
        let name = group.at("metadata.name");
        let label = group.at("metadata.labels").key(CLUSTER_LABEL);
        name.invalid_if(!is_subdomain(name.required()) && is_new, SUBDOMAIN_RULE);
        name.forbidden_if(
            name.text() == "config" && is_new,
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

/// Whether it is `arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE`, for a resource with this prefix.
fn is_arn(text: &str, prefix: &str) -> bool {
    let parts: Vec<_> = text.splitn(6, ':').collect();
    matches!(parts[..], ["arn", _, _, _, _, resource] if resource.starts_with(prefix))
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
        profile.is_set() && !is_arn(profile.text(), "instance-profile/"),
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
            group.is_set() && !is_arn(group.text(), "targetgroup/"),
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
