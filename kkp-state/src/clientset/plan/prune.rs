//! Which groups pruning may delete.

use kkp_core::Warning;
use kube::ResourceExt;

use crate::model::{Cluster, InstanceGroup};

/// Why a group stays though the manifest lacks it. `wanted` are the groups that the manifest has.
pub(super) fn reason_to_keep(
    group: &InstanceGroup,
    cluster: &Cluster,
    wanted: &[&InstanceGroup],
) -> Option<&'static str> {
    if cluster.has_etcd_on(&group.name_any()) {
        return Some("not pruned: an etcd member runs on it");
    }
    let is_needed = group.is_control_plane() && !wanted.iter().any(|other| other.is_control_plane());
    is_needed.then_some("not pruned: the manifest has no other control-plane group")
}

pub(super) fn instances_stay(cluster: &str) -> Warning {
    let advice = "only from the store: their cloud instances are not touched, and `kops delete instancegroup` would remove those too";
    Warning::new("Pruned", format!("Cluster {cluster}: pruning deletes groups {advice}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::InstanceGroupSpec;

    #[test]
    fn etcd_and_the_last_control_plane_are_kept() {
        let spec = json!({"etcdClusters": [{"etcdMembers": [{"instanceGroup": "etcd"}]}]});
        let cluster = Cluster::new("a", serde_json::from_value(spec).unwrap());
        let group =
            |name: &str, role: &str| InstanceGroup::new(name, InstanceGroupSpec::default().with_role(role));
        for (stored, wanted_role, is_kept) in [
            (group("nodes", "Node"), "Node", false),
            (group("etcd", "Master"), "Master", true),
            (group("old", "Master"), "Node", true),
            (group("old", "Master"), "ControlPlane", false),
        ] {
            assert_eq!(
                reason_to_keep(&stored, &cluster, &[&group("new", wanted_role)]).is_some(),
                is_kept,
                "{stored:?}"
            );
        }
    }
}
