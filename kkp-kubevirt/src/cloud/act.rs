//! Carries out the actions of a pass, as many at once as their order allows.
//!
//! A failure on one object keeps no other from being written, so nothing can hold up the isolation
//! policies. Only DataVolumes wait for those, since they start importer pods.

use futures::join;
use kkp_core::__private::api::{concurrently, ready};
use kkp_core::__private::error::found;
use kkp_core::ensure::Ensurer;
use kkp_core::{Change, Outcome, Progress, Report, Result, Warning};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::decide::{AccountStep, Actions, CsiSecretStep, Group, PolicyActions, RECHECK};
use crate::csi::account::{Account, TokenStep};
use crate::csi::issue::Issued;
use crate::csi::secret;
use crate::csi::trial::CsiServer;
use crate::desired::objects::{CSI_NAME, InfraObjects};
use crate::infra::action::Action;
use crate::infra::client::{InfraClient, PARALLEL_REQUESTS};

pub(super) struct Actor<'a> {
    pub(super) infra: &'a InfraClient,
    /// `None` if the CSI Secret is left to another program.
    pub(super) seed: Option<&'a Ensurer>,
    pub(super) seed_namespace: &'a str,
    pub(super) desired: &'a InfraObjects,
    pub(super) csi_server: CsiServer<'a>,
}

pub(super) struct Acted {
    pub(super) report: Report,
    pub(super) warnings: Vec<Warning>,
}

/// What was done for the CSI driver.
struct CsiChanges {
    /// The account's, and its token's.
    infra: Vec<Change>,
    secret: Progress<Change>,
    warnings: Vec<Warning>,
}

impl Actor<'_> {
    pub(super) async fn apply(&self, actions: Actions) -> Result<Progress<Acted>> {
        let mut report = Report::from_iter([actions.namespace.apply(self.infra).await?]);
        let policies_then_volumes = async {
            let policies = self.policies(actions.policies?).await?;
            Result::<_>::Ok((policies, self.groups(actions.volumes).await))
        };
        // Unless the caller may `bind`, the server looks up the Role to see that it grants nothing new.
        let role_then_binding = async { [self.one(actions.role).await, self.one(actions.binding).await] };
        // The longest chain of requests starts first.
        let (csi, policies_and_volumes, [role, binding], vm_defaults) = join!(
            Box::pin(self.csi(actions.account, actions.csi_secret)),
            policies_then_volumes,
            role_then_binding,
            self.groups(actions.vm_defaults),
        );
        let (policies, volumes) = policies_and_volumes?;
        report.extend(policies);
        report.extend([role?, binding?]);
        let csi = csi?;
        report.extend(csi.infra);
        report.extend(vm_defaults?);
        report.extend(volumes?);
        report.push(ready!(csi.secret));
        Ok(Progress::Done(Acted { report, warnings: csi.warnings }))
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

    async fn csi(&self, account: Result<AccountStep>, step: Result<CsiSecretStep>) -> Result<CsiChanges> {
        let (account_change, issued) = match account? {
            AccountStep::Keep { account, token } => {
                let was_deleted = has_published_named_token(&account, step.as_ref().ok());
                let issued = match token {
                    Some(token) => Some(self.infra.take_token_step(CSI_NAME, token, was_deleted).await?),
                    None => None,
                };
                (self.desired.account.change(Outcome::Unchanged), issued)
            }
            AccountStep::Create { wants_token, old_secret } => {
                let is_awaited = matches!(step, Ok(CsiSecretStep::PublishNew { .. }));
                self.create_account(wants_token, is_awaited, old_secret.map(|secret| *secret)).await?
            }
        };
        let locator = secret::locator(self.seed_namespace);
        let mut warnings = Vec::from_iter(issued.as_ref().and_then(|issued| issued.warning.clone()));
        let secret = match (step?, &issued) {
            (CsiSecretStep::Remove(stored), _) => {
                Progress::Done(self.seed()?.delete_stored(locator.resource(), &stored).await?)
            }
            (CsiSecretStep::LeaveAlone(outcome), _) => Progress::Done(locator.change(outcome)),
            (CsiSecretStep::Publish { stored, .. } | CsiSecretStep::PublishNew { stored }, Some(issued)) => {
                self.publish(&issued.token.secret, stored, &mut warnings).await?
            }
            (_, None) => Progress::Done(locator.change(Outcome::Skipped("no token is made".into()))),
        };
        let infra = [account_change].into_iter().chain(issued.map(|issued| issued.token.change)).collect();
        Ok(CsiChanges { infra, secret, warnings })
    }

    /// `is_awaited` tells that the token is needed in this pass.
    async fn create_account(
        &self,
        wants_token: bool,
        is_awaited: bool,
        old_secret: Option<DynamicObject>,
    ) -> Result<(Change, Option<Issued>)> {
        let namespace = self.desired.namespace.name();
        let ensured = self.infra.ensurer().converge(&self.desired.account, None).await?;
        let Some(account) = ensured.object.filter(|_| wants_token) else { return Ok((ensured.change, None)) };
        // Somebody else may have made it since it was read, and is making the same Secret.
        let is_ours = ensured.change.outcome == Outcome::Created;
        let step = if is_ours || old_secret.is_none() {
            TokenStep::for_new_account(namespace, CSI_NAME, old_secret)?
        } else {
            Account { object: account.clone(), secrets: Vec::from_iter(old_secret) }.token_step()?
        };
        let issued = match step {
            TokenStep::CreateNamed { desired, dead: None } if is_ours && is_awaited => {
                self.infra.create_first_token(&account, &desired).await?.into()
            }
            step => self.infra.take_token_step(CSI_NAME, step, false).await?,
        };
        Ok((ensured.change, Some(issued)))
    }

    /// A token that does not sign in is published all the same, since KKP would, but with a warning.
    async fn publish(
        &self,
        token_secret: &DynamicObject,
        stored: Option<DynamicObject>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Progress<Change>> {
        let token = self.infra.await_token(token_secret).await?;
        let kubeconfig = self.csi_server.connection().kubeconfig_with_token(CSI_NAME, &token);
        let desired = secret::desired(self.seed_namespace, &kubeconfig, stored.as_ref());
        let (written, warning) = join!(
            self.seed()?.converge(&desired, stored),
            self.csi_server.try_token(self.desired.namespace.name(), &token),
        );
        warnings.extend(warning);
        Ok(match found(written)? {
            Some(ensured) => Progress::Done(ensured.change),
            None => Progress::waiting(
                format!("namespace {} to be created in the seed", self.seed_namespace),
                RECHECK,
            ),
        })
    }

    fn seed(&self) -> Result<&Ensurer> {
        self.seed.ok_or_else(|| kkp_core::Error::invalid("the CSI Secret needs a context with a seed client"))
    }
}

/// Whether the CSI Secret holds the token of the Secret with this very account's name.
fn has_published_named_token(account: &Account, step: Option<&CsiSecretStep>) -> bool {
    let Some(CsiSecretStep::PublishNew { stored: Some(stored) }) = step else { return false };
    secret::published_claims(stored)
        .is_some_and(|claims| claims.secret == CSI_NAME && Some(claims.account_uid) == account.object.uid())
}
