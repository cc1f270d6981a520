//! Carries out the actions of a pass, as many at once as their order allows.
//!
//! A failure on one object keeps no other from being written, so nothing can hold up the isolation
//! policies. Only DataVolumes wait for those, since they start importer pods.

use futures::join;
use kkp_core::__private::api::{concurrently, ready};
use kkp_core::__private::error::found;
use kkp_core::ensure::Ensurer;
use kkp_core::{Change, Outcome, Progress, Report, Result};
use kube::api::DynamicObject;

use super::decide::{AccountStep, Actions, CsiSecretStep, Group, PolicyActions, RECHECK};
use crate::csi::secret;
use crate::csi::token::TokenSecret;
use crate::csi::token_secret::TokenStep;
use crate::desired::objects::{CSI_NAME, InfraObjects};
use crate::infra::action::Action;
use crate::infra::client::{InfraClient, PARALLEL_REQUESTS};

pub(super) struct Actor<'a> {
    pub(super) infra: &'a InfraClient,
    /// `None` if the CSI Secret is left to another program.
    pub(super) seed: Option<&'a Ensurer>,
    pub(super) seed_namespace: &'a str,
    pub(super) desired: &'a InfraObjects,
}

/// What was done for the CSI driver.
struct CsiChanges {
    account: Change,
    token: Change,
    secret: Progress<Change>,
}

impl Actor<'_> {
    pub(super) async fn apply(&self, actions: Actions) -> Result<Progress<Report>> {
        let mut report = Report::from_iter([actions.namespace.apply(self.infra).await?]);
        let policies_then_volumes = async {
            let policies = self.policies(actions.policies?).await?;
            Result::<_>::Ok((policies, self.groups(actions.volumes).await))
        };
        // Unless the caller may `bind`, the server looks up the Role to see that it grants nothing new.
        let role_then_binding = async { [self.one(actions.role).await, self.one(actions.binding).await] };
        let (policies_and_volumes, [role, binding], csi, vm_defaults) = join!(
            policies_then_volumes,
            role_then_binding,
            self.csi(actions.account, actions.csi_secret),
            self.groups(actions.vm_defaults),
        );
        let (policies, volumes) = policies_and_volumes?;
        report.extend(policies);
        report.extend([role?, binding?]);
        let csi = csi?;
        report.extend([csi.account, csi.token]);
        report.extend(vm_defaults?);
        report.extend(volumes?);
        report.push(ready!(csi.secret));
        Ok(Progress::Done(report))
    }

    async fn one(&self, action: Result<Action>) -> Result<Change> {
        action?.apply(self.infra).await
    }

    async fn all(&self, actions: Vec<Action>) -> Result<Vec<Change>> {
        let writes = actions.into_iter().map(|action| action.apply(self.infra)).collect();
        concurrently(PARALLEL_REQUESTS, writes).await.into_iter().collect()
    }

    async fn groups(&self, groups: Vec<Group>) -> Result<Vec<Change>> {
        let writes = groups.into_iter().map(|group| async { self.all(group?).await }).collect();
        let changes: Result<Vec<_>> = concurrently(PARALLEL_REQUESTS, writes).await.into_iter().collect();
        Ok(changes?.concat())
    }

    /// A policy goes only once whatever replaces it stands.
    async fn policies(&self, actions: PolicyActions) -> Result<Vec<Change>> {
        let mut changes = self.all(actions.wanted).await?;
        changes.extend(self.all(actions.stale).await?);
        Ok(changes)
    }

    async fn csi(&self, account: Result<AccountStep>, secret: Result<CsiSecretStep>) -> Result<CsiChanges> {
        let (account, token_step) = match account? {
            AccountStep::Keep(token_step) => (self.desired.account.change(Outcome::Unchanged), token_step),
            AccountStep::Create { old_secret } => self.create_account(old_secret).await?,
        };
        let token = self.infra.take_token_step(token_step).await?;
        let secret = self.csi_secret(secret?, &token).await?;
        Ok(CsiChanges { account, token: token.change, secret })
    }

    async fn create_account(&self, old_secret: Option<DynamicObject>) -> Result<(Change, TokenStep)> {
        let ensured = self.infra.ensurer().converge(&self.desired.account, None).await?;
        let token_step = match ensured.object {
            // Somebody else made it first, perhaps with that Secret.
            Some(account) if ensured.change.outcome != Outcome::Created => {
                TokenStep::decide(&account, None, old_secret)?
            }
            _ => TokenStep::for_new_account(self.desired.namespace.name(), CSI_NAME, old_secret)?,
        };
        Ok((ensured.change, token_step))
    }

    async fn csi_secret(&self, step: CsiSecretStep, token: &TokenSecret) -> Result<Progress<Change>> {
        let locator = secret::locator(self.seed_namespace);
        match step {
            CsiSecretStep::LeaveAlone { reason } => {
                Ok(Progress::Done(locator.change(Outcome::Skipped(reason.into()))))
            }
            CsiSecretStep::Remove(stored) => {
                self.seed()?.delete_stored(locator.resource(), &stored).await.map(Progress::Done)
            }
            CsiSecretStep::Publish { stored } => {
                let token = self.infra.await_token(token).await?;
                let kubeconfig = self.infra.connection.kubeconfig_with_token(CSI_NAME, &token);
                let desired = secret::desired(self.seed_namespace, &kubeconfig, stored.as_ref());
                Ok(match found(self.seed()?.converge(&desired, stored).await)? {
                    Some(ensured) => Progress::Done(ensured.change),
                    None => Progress::waiting(
                        format!("namespace {} to be created in the seed", self.seed_namespace),
                        RECHECK,
                    ),
                })
            }
        }
    }

    fn seed(&self) -> Result<&Ensurer> {
        self.seed.ok_or_else(|| kkp_core::Error::invalid("the CSI Secret needs a context with a seed client"))
    }
}
