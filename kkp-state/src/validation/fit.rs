//! Whether a cluster and its groups fit one another. These are warnings, since the objects are written one
//! at a time, and the next write may mend them.

use kkp_core::{Violation, ViolationKind};
use kube::ResourceExt;

use super::review::{Finding, Review, Severity};
use crate::model::{Cluster, Document, InstanceGroup};

fn mismatch(object: &impl Document, path: String, value: &str, message: String) -> Finding {
    let violation = Violation::new(ViolationKind::Invalid, path, message);
    Finding::new(&object.subject(), violation, Severity::Warning("Mismatch"), &value.into())
}

pub(crate) fn review_group_in(cluster: &Cluster, group: &InstanceGroup) -> Review {
    let mut findings = Vec::new();
    for (index, subnet) in group.spec.subnets.iter().enumerate() {
        if cluster.spec.subnets.iter().all(|known| known.name != *subnet) {
            let message = format!("{subnet} is not a subnet of the cluster {}", cluster.name_any());
            findings.push(mismatch(group, format!("spec.subnets[{index}]"), subnet, message));
        }
    }
    let name = group.name_any();
    for etcd in cluster.spec.etcd_clusters.iter().filter(|_| group.is_control_plane()) {
        if etcd.etcd_members.iter().all(|member| member.instance_group != name) {
            let message = format!("a control-plane group must be a member of the etcd cluster {}", etcd.name);
            findings.push(mismatch(group, "spec.role".into(), "", message));
        }
    }
    Review(findings)
}

pub(crate) fn review_groups_in(cluster: &Cluster, groups: &[&InstanceGroup]) -> Review {
    groups.iter().fold(Review::default(), |review, group| review.and(review_group_in(cluster, group)))
}
