//! Decides, from a snapshot, what a pass does. Nothing here does I/O.

use std::slice;
use std::time::Duration;

use kkp_core::ensure::Desired;
use kkp_core::{Cluster, Outcome, Progress, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::snapshot::{Listed, SeenNamespace, Snapshot, Stored};
use crate::csi::token::SeenAccount;
use crate::csi::token_secret::TokenStep;
use crate::desired::objects::InfraObjects;
use crate::desired::policies;
use crate::infra::action::Action;

/// How soon to look again for what somebody else has yet to do.
pub(super) const RECHECK: Duration = Duration::from_secs(5);

/// The actions for objects of one kind, or the error of reading them.
pub(super) type Group = Result<Vec<Action>>;

pub(super) struct Actions {
    pub(super) namespace: Action,
    pub(super) policies: Result<PolicyActions>,
    pub(super) role: Result<Action>,
    pub(super) binding: Result<Action>,
    pub(super) account: Result<AccountStep>,
    /// Instancetypes, preferences and VMI presets.
    pub(super) vm_defaults: Vec<Group>,
    pub(super) volumes: Vec<Group>,
    pub(super) csi_secret: Result<CsiSecretStep>,
}

pub(super) struct PolicyActions {
    pub(super) wanted: Vec<Action>,
    /// For those that this datacenter no longer wants.
    pub(super) stale: Vec<Action>,
}

/// What the CSI driver's account and its token need.
pub(super) enum AccountStep {
    Keep(TokenStep),
    Create { old_secret: Option<DynamicObject> },
}

/// What the CSI Secret in the seed needs.
pub(super) enum CsiSecretStep {
    Publish { stored: Option<DynamicObject> },
    Remove(DynamicObject),
    LeaveAlone { reason: &'static str },
}

pub(super) fn decide(cluster: &Cluster, desired: &InfraObjects, snapshot: Snapshot) -> Progress<Actions> {
    let seen = snapshot.infra;
    let namespace = match seen.namespace {
        SeenNamespace::Stored(stored) if stored.metadata.deletion_timestamp.is_some() => {
            return Progress::waiting(
                format!("infra namespace {} to finish terminating", stored.name_any()),
                RECHECK,
            );
        }
        SeenNamespace::Stored(stored) => Action::ensure(&desired.namespace, Some(*stored)),
        SeenNamespace::Missing => Action::ensure(&desired.namespace, None),
        SeenNamespace::JustCreated => Action::none(desired.namespace.change(Outcome::Created)),
        SeenNamespace::Forbidden => {
            Action::none(desired.namespace.change(Outcome::Skipped("not allowed to read it".into())))
        }
    };
    let mut vm_defaults = vec![
        if_installed(&desired.instancetypes, seen.instancetypes),
        if_installed(&desired.preferences, seen.preferences),
    ];
    if let Some(presets) = snapshot.vmi_presets {
        vm_defaults.push(presets.and_then(|presets| if_installed(&presets.desired, presets.stored)));
    }
    let volumes = desired.volumes.iter().zip(seen.volumes);
    Progress::Done(Actions {
        namespace,
        policies: seen.policies.map(|stored| policy_actions(desired, stored)),
        role: seen.role.map(|stored| Action::ensure(&desired.role, stored)),
        binding: seen.binding.map(|stored| Action::ensure(&desired.binding, stored)),
        account: seen.account.and_then(account_step),
        vm_defaults,
        volumes: volumes.map(|(volume, listed)| if_installed(slice::from_ref(volume), listed)).collect(),
        csi_secret: csi_secret_step(cluster, snapshot.csi_secret),
    })
}

fn ensure_each(wanted: &[Desired], stored: &[DynamicObject]) -> Vec<Action> {
    let namesake =
        |desired: &Desired| stored.iter().find(|object| object.name_any() == desired.name()).cloned();
    wanted.iter().map(|desired| Action::ensure(desired, namesake(desired))).collect()
}

fn if_installed(wanted: &[Desired], listed: Listed) -> Group {
    Ok(match listed? {
        Some(stored) => ensure_each(wanted, &stored).into_iter().map(Action::if_installed).collect(),
        None => wanted.iter().map(Action::skip_missing_crd).collect(),
    })
}

fn policy_actions(desired: &InfraObjects, stored: Vec<DynamicObject>) -> PolicyActions {
    let wanted = ensure_each(&desired.policies, &stored);
    let mut stale = Vec::new();
    for policy in stored {
        let owners = policies::owners(&policy);
        let is_wanted = desired.policies.iter().any(|wanted| wanted.name() == policy.name_any());
        if is_wanted || !owners.contains(&&desired.policy_owner) {
            continue;
        }
        // While another datacenter wants it, only our mark goes.
        stale.push(match owners.len() {
            1 => Action::delete(policies::resource(), policy),
            _ => Action::remove_annotation(policies::resource(), policy, &desired.policy_owner),
        });
    }
    PolicyActions { wanted, stale }
}

fn account_step(seen: SeenAccount) -> Result<AccountStep> {
    Ok(match seen.account {
        Some(account) => {
            AccountStep::Keep(TokenStep::decide(&account, seen.listed_secret, seen.named_secret)?)
        }
        None => AccountStep::Create { old_secret: seen.named_secret },
    })
}

fn csi_secret_step(cluster: &Cluster, seen: Option<Stored>) -> Result<CsiSecretStep> {
    let Some(stored) = seen.transpose()? else {
        return Ok(CsiSecretStep::LeaveAlone { reason: "left to another program" });
    };
    if !cluster.spec.disable_csi_driver {
        return Ok(CsiSecretStep::Publish { stored });
    }
    Ok(stored
        .map_or(CsiSecretStep::LeaveAlone { reason: "spec.disableCsiDriver is set" }, CsiSecretStep::Remove))
}

#[cfg(test)]
mod tests {
    use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
    use kkp_core::seed::KubevirtDatacenter;
    use serde_json::{Value, json};

    use super::*;

    fn cluster() -> Cluster {
        let mut cluster =
            Cluster::new("demo", "1.34.3", CloudSpec::kubevirt("ours", KubevirtCloudSpec::default()));
        cluster.status.namespace_name = "cluster-demo".into();
        cluster
    }

    fn stored(metadata: &Value) -> DynamicObject {
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_policy_goes_only_if_it_is_ours_alone_and_unwanted() {
        let desired = InfraObjects::of(&KubevirtDatacenter::default(), &cluster(), false).unwrap().unwrap();
        for (name, manager, datacenters, expected) in [
            ("old", "kkp-sdk", &["ours"][..], Some(Outcome::Deleted)),
            ("old", "kkp-sdk", &["ours", "other"], Some(Outcome::Updated)),
            ("old", "kkp-sdk", &["other"], None),
            ("old", "helm", &["ours"], None),
            ("cluster-isolation", "kkp-sdk", &["ours"], None),
        ] {
            let owners: Value =
                datacenters.iter().map(|name| (policies::owner_annotation(name), "true")).collect();
            let labels = json!({"app.kubernetes.io/managed-by": manager});
            let policy = stored(&json!({"name": name, "labels": labels, "annotations": owners}));
            let stale = policy_actions(&desired, vec![policy]).stale.pop();
            assert_eq!(
                stale.map(|action| action.change.outcome),
                expected,
                "{name} {manager} {datacenters:?}"
            );
        }
    }

    #[test]
    fn the_csi_secret_follows_the_driver_unless_it_is_left_to_another_program() {
        let secret = || Some(stored(&json!({})));
        for (is_disabled, seen, expected) in [
            (false, None, "left to another program"),
            (false, Some(Ok(None)), "publish"),
            (false, Some(Ok(secret())), "publish"),
            (true, Some(Ok(secret())), "remove"),
            (true, Some(Ok(None)), "spec.disableCsiDriver is set"),
        ] {
            let mut cluster = cluster();
            cluster.spec.disable_csi_driver = is_disabled;
            let step = match csi_secret_step(&cluster, seen).unwrap() {
                CsiSecretStep::Publish { .. } => "publish",
                CsiSecretStep::Remove(_) => "remove",
                CsiSecretStep::LeaveAlone { reason } => reason,
            };
            assert_eq!(step, expected);
        }
    }
}
