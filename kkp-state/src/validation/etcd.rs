//! The rules for `spec.etcdClusters`.

use super::node::{Node, unique};
use super::update_options::UpdateOptions;
use crate::model::EtcdCluster;

pub(super) fn rules(list: &Node<'_>) {
    let clusters = list.items();
    list.required_if(clusters.is_empty(), "needs at least one etcd cluster");
    for (index, cluster) in clusters.iter().enumerate() {
        let name = cluster.at("name");
        let members = cluster.at("etcdMembers");
        let version = cluster.at("version");
        name.required();
        name.one_of(&["main", "events", "cilium", "leases"]);
        name.forbidden_if(
            clusters[..index].iter().any(|earlier| earlier.at("name").text() == name.text()),
            "is used twice",
        );
        members.required_if(members.items().is_empty(), "needs at least one member");
        members.invalid_if(members.items().len() % 2 == 0, "must be an odd number of members");
        for member in members.items() {
            member.at("name").required();
            member.at("instanceGroup").required();
        }
        cluster.at("provider").one_of(&["Manager"]);
        version.required_if(!version.is_set() && cluster.at("image").is_set(), "is required with an image");
        let is_full = is_full_version(version.text());
        version.invalid_if(version.is_set() && !is_full, "must be a full version 3.x.y");
        version.forbidden_if(
            version.is_set() && version.text() != clusters[0].at("version").text(),
            "must equal the first etcd cluster's",
        );
    }
    unique(clusters.iter().map(|cluster| cluster.at("backups.backupStore")), "is another etcd cluster's too");
}

pub(super) fn update_rules(list: &Node<'_>, before: &[EtcdCluster], options: &UpdateOptions) {
    const RUNNING: &str = "cannot change while the etcd cluster runs";
    for old in before {
        let Some(new) = list.items().into_iter().find(|cluster| cluster.at("name").text() == old.name) else {
            list.forbidden_if(true, &format!("cannot lose the etcd cluster {}", old.name));
            continue;
        };
        if options.running_etcd_clusters.contains(&old.name) {
            new.at("image").forbidden_if(new.at("image").text() != old.image, RUNNING);
            new.at("version")
                .forbidden_if(!old.image.is_empty() && new.at("version").text() != old.version, RUNNING);
            for member in new.at("etcdMembers").items() {
                let was = old.etcd_members.iter().find(|was| was.name == member.at("name").text());
                let group = member.at("instanceGroup");
                group.forbidden_if(was.is_some_and(|was| was.instance_group != group.text()), RUNNING);
            }
        }
    }
}

/// Whether it is `3.x.y`, with an optional `v` before and a tag after.
fn is_full_version(text: &str) -> bool {
    let version = text.strip_prefix('v').unwrap_or(text);
    let core = version.split(['-', '+']).next().unwrap_or_default();
    let numbers: Vec<_> = core.split('.').map(str::parse::<u32>).collect();
    matches!(numbers[..], [Ok(3), Ok(_), Ok(_)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_etcd_version_is_3_x_y() {
        for text in ["3.5.21", "v3.5.21", "3.6.0-rc.1"] {
            assert!(is_full_version(text), "{text}");
        }
        for text in ["3.5", "2.3.8", "3.5.x", "3.5.21.1"] {
            assert!(!is_full_version(text), "{text}");
        }
    }
}
