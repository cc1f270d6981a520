//! Decides, from a snapshot, what a pass does. Nothing here does I/O.

use std::slice;
use std::time::Duration;

use kkp_core::__private::api::planned_change;
use kkp_core::ensure::Desired;
use kkp_core::kubeconfig::Connection;
use kkp_core::{Cluster, Error, Outcome, Progress, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::snapshot::{InfraSnapshot, Listed, SeenNamespace, Snapshot, Stored};
use crate::csi::account::{Account, TokenStep};
use crate::csi::secret;
use crate::csi::token::SeenAccount;
use crate::csi::token_secret::token_in;
use crate::desired::objects::{CSI_NAME, InfraObjects};
use crate::desired::placement::{Placement, RECORD, SHARED_MARK};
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
#[expect(clippy::large_enum_variant, reason = "a pass has one")]
pub(super) enum AccountStep {
    Keep {
        account: Box<Account>,
        /// `None` if no token is wanted.
        token: Option<TokenStep>,
    },
    Create {
        wants_token: bool,
        old_secret: Option<Box<DynamicObject>>,
    },
}

/// What the CSI Secret in the seed needs.
pub(super) enum CsiSecretStep {
    /// It gets a token that is yet to be made or filled in.
    PublishNew {
        stored: Option<DynamicObject>,
    },
    Publish {
        desired: Desired,
        stored: Option<DynamicObject>,
    },
    Remove(DynamicObject),
    LeaveAlone(Outcome),
}

/// What a decision depends on, besides the snapshot.
pub(super) struct Goal<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) desired: &'a InfraObjects,
    pub(super) wants_token: bool,
    /// The server that the CSI kubeconfig names.
    pub(super) csi_server: &'a Connection,
}

impl Actions {
    /// The actions on infra objects, apart from the account and its token.
    pub(super) fn each_mut(&mut self) -> impl Iterator<Item = &mut Action> {
        let policies = self
            .policies
            .iter_mut()
            .flat_map(|policies| policies.wanted.iter_mut().chain(&mut policies.stale));
        let groups = self.vm_defaults.iter_mut().chain(&mut self.volumes).flatten().flatten();
        [&mut self.namespace]
            .into_iter()
            .chain(policies)
            .chain(&mut self.role)
            .chain(&mut self.binding)
            .chain(groups)
    }

    /// Whether carrying them out would send nothing.
    pub(super) fn are_quiet(&mut self) -> bool {
        matches!(self.account, Ok(AccountStep::Keep { token: None | Some(TokenStep::Keep(_)), .. }))
            && matches!(self.csi_secret, Ok(CsiSecretStep::LeaveAlone(_)))
            && !self.each_mut().any(|action| action.is_write())
    }
}

pub(super) fn decide(goal: &Goal, snapshot: Snapshot) -> Result<Progress<Actions>> {
    let desired = goal.desired;
    let seen = snapshot.infra;
    check_place(&desired.placement, &seen)?;
    let namespace = match seen.namespace {
        SeenNamespace::Stored(stored) if stored.metadata.deletion_timestamp.is_some() => {
            return Ok(Progress::waiting(
                format!("infra namespace {} to finish terminating", stored.name_any()),
                RECHECK,
            ));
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
    let account = seen.account.and_then(|seen| account_step(seen, goal.wants_token));
    Ok(Progress::Done(Actions {
        csi_secret: csi_secret_step(goal, account.as_ref().ok(), snapshot.csi_secret),
        namespace,
        policies: seen.policies.map(|stored| policy_actions(desired, stored)),
        role: seen.role.map(|stored| Action::ensure(&desired.role, stored)),
        binding: seen.binding.map(|stored| binding_action(&desired.binding, stored)),
        account,
        vm_defaults,
        volumes: volumes.map(|(volume, listed)| if_installed(slice::from_ref(volume), listed)).collect(),
    }))
}

/// A place that only the record names must show that Clusters were built there.
fn check_place(placement: &Placement, seen: &InfraSnapshot) -> Result<()> {
    let Some(asked) = &placement.asked_instead else { return Ok(()) };
    let is_marked = |stored: &Stored| matches!(stored, Ok(Some(object)) if object.annotations().contains_key(SHARED_MARK));
    let is_confirmed = if placement.place.shared {
        is_marked(&seen.role) || is_marked(&seen.binding)
    } else {
        matches!(seen.namespace, SeenNamespace::Stored(_))
    };
    if is_confirmed {
        return Ok(());
    }
    if let Some(failure) = [&seen.role, &seen.binding].into_iter().find_map(|stored| stored.as_ref().err()) {
        return Err(Error::new(failure.kind(), format!("{failure:#}")));
    }
    Err(Error::invalid(format!(
        "the annotation {RECORD} names {}, but nothing there shows that the Cluster was built in it. \
         Remove the annotation to use {asked}",
        placement.place
    )))
}

/// The server does not let a `roleRef` change.
fn binding_action(desired: &Desired, stored: Option<DynamicObject>) -> Action {
    match stored {
        Some(stored) if stored.data["roleRef"] != desired.to_json()["roleRef"] => {
            Action::replace(desired, stored)
        }
        stored => Action::ensure(desired, stored),
    }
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

fn account_step(seen: SeenAccount, wants_token: bool) -> Result<AccountStep> {
    Ok(match seen {
        SeenAccount::Found(account) => {
            AccountStep::Keep { token: wants_token.then(|| account.token_step()).transpose()?, account }
        }
        SeenAccount::Missing { named_secret } => {
            AccountStep::Create { wants_token, old_secret: named_secret }
        }
    })
}

fn csi_secret_step(
    goal: &Goal,
    account: Option<&AccountStep>,
    seen: Option<Stored>,
) -> Result<CsiSecretStep> {
    let skip = |reason: &str| CsiSecretStep::LeaveAlone(Outcome::Skipped(reason.into()));
    let Some(stored) = seen.transpose()? else { return Ok(skip("left to another program")) };
    if goal.cluster.spec.disable_csi_driver {
        return Ok(stored.map_or(skip("spec.disableCsiDriver is set"), CsiSecretStep::Remove));
    }
    let token = match account {
        Some(AccountStep::Keep { token: Some(TokenStep::Keep(secret)), .. }) => token_in(secret),
        _ => None,
    };
    let Some(token) = token else { return Ok(CsiSecretStep::PublishNew { stored }) };
    let kubeconfig = goal.csi_server.kubeconfig_with_token(CSI_NAME, &token);
    let desired = secret::desired(&goal.cluster.status.namespace_name, &kubeconfig, stored.as_ref());
    Ok(if planned_change(&desired, stored.as_ref()).is_write() {
        CsiSecretStep::Publish { desired, stored }
    } else {
        CsiSecretStep::LeaveAlone(Outcome::Unchanged)
    })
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
        let kubeconfig = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], \
                          clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]}";
        let server = kkp_core::kubeconfig::KubeconfigLoader::untrusted().load(kubeconfig).unwrap();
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
            let desired = InfraObjects::of(&KubevirtDatacenter::default(), &cluster, false).unwrap().unwrap();
            let goal = Goal { cluster: &cluster, desired: &desired, wants_token: true, csi_server: &server };
            let step = match csi_secret_step(&goal, None, seen).unwrap() {
                CsiSecretStep::Remove(_) => "remove".into(),
                CsiSecretStep::LeaveAlone(Outcome::Skipped(reason)) => reason,
                CsiSecretStep::LeaveAlone(_) => "keep".into(),
                CsiSecretStep::Publish { .. } | CsiSecretStep::PublishNew { .. } => "publish".into(),
            };
            assert_eq!(step, expected);
        }
    }
}
