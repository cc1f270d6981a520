//! Tells what the actions of a pass would do. Nothing here does I/O.

use kkp_core::__private::api::planned_outcome;
use kkp_core::kubeconfig::Connection;
use kkp_core::{Outcome, Report, Result};

use super::decide::{AccountStep, Actions, CsiSecretStep};
use crate::csi::secret;
use crate::csi::token_secret::{self, TokenStep, token_in};
use crate::desired::objects::{CSI_NAME, InfraObjects};

pub(super) fn report(
    actions: Actions,
    desired: &InfraObjects,
    infra: &Connection,
    seed_namespace: &str,
) -> Result<Report> {
    let policies = actions.policies?;
    let mut first = vec![actions.namespace];
    first.extend(policies.wanted.into_iter().chain(policies.stale));
    first.extend([actions.role?, actions.binding?]);
    let mut report: Report = first.into_iter().map(|action| action.change).collect();

    let account = actions.account?;
    report.extend(match &account {
        AccountStep::Keep(token) => [desired.account.change(Outcome::Unchanged), token.change()],
        AccountStep::Create { .. } => {
            let token = token_secret::desired(desired.namespace.name(), CSI_NAME);
            [desired.account.change(Outcome::Created), token.change(Outcome::Created)]
        }
    });
    for group in actions.vm_defaults.into_iter().chain(actions.volumes) {
        report.extend(group?.into_iter().map(|action| action.change));
    }

    let known_token = match &account {
        AccountStep::Keep(TokenStep::Keep(secret)) => token_in(secret),
        _ => None,
    };
    let outcome = match actions.csi_secret? {
        CsiSecretStep::LeaveAlone { reason } => Outcome::Skipped(reason.into()),
        CsiSecretStep::Remove(_) => Outcome::Deleted,
        CsiSecretStep::Publish { stored: None } => Outcome::Created,
        CsiSecretStep::Publish { stored: Some(stored) } => known_token.map_or(Outcome::Updated, |token| {
            let kubeconfig = infra.kubeconfig_with_token(CSI_NAME, &token);
            planned_outcome(&secret::desired(seed_namespace, &kubeconfig, Some(&stored)), Some(&stored))
        }),
    };
    report.push(secret::locator(seed_namespace).change(outcome));
    Ok(report)
}
