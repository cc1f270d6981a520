//! Tells what the actions of a pass would do. Nothing here does I/O.

use kkp_core::__private::api::planned_change;
use kkp_core::{Outcome, Report, Result};
use secrecy::SecretString;

use super::decide::{AccountStep, Actions, CsiSecretStep, Goal};
use crate::csi::account::TokenStep;
use crate::csi::{secret, token_secret};
use crate::desired::objects::CSI_NAME;

pub(super) fn report(goal: &Goal, actions: Actions) -> Result<Report> {
    let desired = goal.desired;
    let policies = actions.policies?;
    let mut first = vec![actions.namespace];
    first.extend(policies.wanted.into_iter().chain(policies.stale));
    first.extend([actions.role?, actions.binding?]);
    let mut report: Report = first.into_iter().map(|action| action.change).collect();

    match actions.account? {
        AccountStep::Keep { token, .. } => {
            report.push(desired.account.change(Outcome::Unchanged));
            report.extend(token.as_ref().map(TokenStep::change));
        }
        AccountStep::Create { wants_token, .. } => {
            let token = token_secret::desired(desired.namespace.name(), CSI_NAME, CSI_NAME);
            report.push(desired.account.change(Outcome::Created));
            report.extend(wants_token.then(|| planned_change(&token, None)));
        }
    }
    for group in actions.vm_defaults.into_iter().chain(actions.volumes) {
        report.extend(group?.into_iter().map(|action| action.change));
    }

    let seed_namespace = &goal.cluster.status.namespace_name;
    let locator = secret::locator(seed_namespace);
    report.push(match actions.csi_secret? {
        CsiSecretStep::LeaveAlone(outcome) => locator.change(outcome),
        CsiSecretStep::Remove(_) => locator.change(Outcome::Deleted),
        CsiSecretStep::Publish { desired, stored } => planned_change(&desired, stored.as_ref()),
        CsiSecretStep::PublishNew { stored } => {
            let unknown_kubeconfig = SecretString::from("yet to be made");
            planned_change(&secret::desired(seed_namespace, &unknown_kubeconfig, None), stored.as_ref())
        }
    });
    Ok(report)
}
