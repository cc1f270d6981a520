//! What follows a pass when the CSI token is due for rotation, or an old one is still to be deleted.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::ready;
use kkp_core::__private::sync::lock;
use kkp_core::{Progress, Result, Warning};
use kube::ResourceExt;

use super::pass::{Pass, Passed, Start};
use crate::csi::account::Account;
use crate::csi::retire::{Retired, Retirement};
use crate::desired::objects::CSI_NAME;

/// When to try again a new token that did not sign in.
const RETRY_TRIAL: Duration = Duration::from_secs(60);
/// A turn at a shared account lasts this long.
const TURN: Duration = Duration::from_secs(2);
/// When a Cluster that had no turn looks again, in case the one that had it has gone.
const STAND_BY: Duration = Duration::from_secs(300);

/// Lets one Cluster at a time look at all the CSI Secrets of a shared account.
#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Option<String>, (String, Instant)>>);

impl Turns {
    fn take(&self, account: &Account, cluster: &str) -> bool {
        let mut turns = lock(&self.0);
        turns.retain(|_, (_, since)| since.elapsed() < TURN);
        turns.entry(account.object.uid()).or_insert_with(|| (cluster.into(), Instant::now())).0 == cluster
    }
}

impl Pass<'_> {
    /// `is_forced` rotates the token whatever its age.
    pub(super) async fn tend_tokens(
        &self,
        mut passed: Passed,
        is_forced: bool,
        turns: &Turns,
    ) -> Result<Progress<Passed>> {
        let max_age = self.settings.token_max_age;
        let Some(mut account) = passed.account.take().filter(|account| account.current().is_some()) else {
            // This pass has made the token.
            passed.come_back_after(max_age);
            return Ok(Progress::Done(passed));
        };
        if is_forced || account.rotation_due_in(max_age, Timestamp::now()) == Some(Duration::ZERO) {
            let issued = self.csi_server.infra.rotate_token(&account, self.csi_server).await?;
            if let Some(warning) = issued.warning {
                let message = format!("the CSI token is not rotated: {}", warning.message);
                passed.warnings.push(Warning::new(warning.reason, message));
                passed.come_back_after(RETRY_TRIAL);
                return Ok(Progress::Done(passed));
            }
            let published = ready!(Box::pin(self.run(Start::Server)).await?);
            passed.report.extend([issued.token.change].into_iter().chain(published.report.writes().cloned()));
            passed.warnings.extend(published.warnings);
            account = published.account.unwrap_or(account);
        }
        if account.old_tokens().is_empty() {
            passed.come_back_after(account.rotation_due_in(max_age, Timestamp::now()));
        } else if self.has_turn(&account, turns) {
            self.retire(&account, &mut passed).await?;
        } else {
            passed.come_back_after(STAND_BY);
        }
        Ok(Progress::Done(passed))
    }

    fn has_turn(&self, account: &Account, turns: &Turns) -> bool {
        let is_one_of_many = self.desired.is_shared() && self.context.wake_handle().is_some();
        !is_one_of_many || turns.take(account, &self.cluster.name_any())
    }

    async fn retire(&self, account: &Account, passed: &mut Passed) -> Result<()> {
        let namespace = self.desired.namespace.name();
        let retirement = Retirement {
            infra: self.csi_server.infra,
            namespace,
            seed: self.context.seed_client(),
            seed_namespace: (!self.desired.is_shared()).then_some(&self.cluster.status.namespace_name),
            overlap: self.settings.token_overlap,
        };
        let age = account.token_age(Timestamp::now()).unwrap_or_default();
        match Box::pin(retirement.advance()).await? {
            Progress::Done(Retired::Deleted(changes)) => {
                passed.report.extend(changes);
                passed
                    .come_back_after(self.settings.token_max_age.map(|max_age| max_age.saturating_sub(age)));
            }
            Progress::Done(Retired::Overlapping(left)) => passed.come_back_after(left),
            Progress::Waiting { on, check_after } => {
                passed.come_back_after(check_after.max(age / 10).min(STAND_BY));
                if age > self.settings.token_overlap {
                    let message =
                        format!("the old token of {namespace}/{CSI_NAME} is still valid: waiting for {on}");
                    passed.warnings.push(Warning::new("OldTokenInUse", message));
                }
            }
        }
        Ok(())
    }
}
