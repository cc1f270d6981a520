//! Deletes the tokens that a rotation has replaced, once no CSI driver can be using them.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::{call, for_each_listed, ready};
use kkp_core::ensure::Ensurer;
use kkp_core::{Change, ErrorKind, Progress, Result};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use super::account::Account;
use super::record::TokenRecord;
use super::rollout::{DRIVER, runs_with};
use super::secret::{self, CSI_SECRET_NAME};
use super::token_secret::{self, is_token_of};
use crate::desired::objects::CSI_NAME;
use crate::infra::client::InfraClient;

const RECHECK: Duration = Duration::from_secs(5);

pub(crate) struct Retirement<'a> {
    pub(crate) infra: &'a InfraClient,
    pub(crate) namespace: &'a str,
    /// `None` without a seed, where the overlap alone decides.
    pub(crate) seed: Option<&'a Client>,
    /// The seed namespace of the account's one Cluster. `None` if several share the account.
    pub(crate) seed_namespace: Option<&'a str>,
    pub(crate) overlap: Duration,
}

/// How far a retirement has come.
pub(crate) enum Retired {
    Deleted(Vec<Change>),
    /// No CSI Secret holds an old token, and the overlap lasts this much longer.
    Overlapping(Duration),
}

/// A CSI Secret that holds a token of the account.
struct Published {
    seed_namespace: String,
    version: String,
    token: String,
}

impl Retirement<'_> {
    /// It waits for other Clusters' Secrets, and for drivers to restart.
    pub(crate) async fn advance(&self) -> Result<Progress<Retired>> {
        let mut account = self.infra.existing_account(self.namespace, CSI_NAME).await?;
        let old = account.old_tokens();
        if old.is_empty() {
            return Ok(Progress::Done(Retired::Deleted(Vec::new())));
        }
        let published = self.published(&account).await?;
        let holder = published.iter().find(|published| old.contains(&published.token));
        let now = Timestamp::now();
        let record = account.record();
        let unpublished_at = holder.is_none().then(|| record.unpublished_at.unwrap_or(now));
        if unpublished_at != record.unpublished_at {
            self.infra.save_record(&mut account, &TokenRecord { unpublished_at, ..record }, None).await?;
        }
        if let Some(Published { seed_namespace, .. }) = holder {
            return Ok(Progress::waiting(
                format!("Secret {seed_namespace}/{CSI_SECRET_NAME} to get the new one"),
                RECHECK,
            ));
        }
        let passed =
            Duration::try_from(now.duration_since(unpublished_at.unwrap_or(now))).unwrap_or_default();
        if let Some(left) = self.overlap.checked_sub(passed).filter(|left| !left.is_zero()) {
            return Ok(Progress::Done(Retired::Overlapping(left)));
        }
        for published in &published {
            ready!(self.driver_restart(published).await?);
        }
        Ok(Progress::Done(Retired::Deleted(self.delete(account, &old).await?)))
    }

    /// Paused Clusters and those of other workers count too.
    async fn published(&self, account: &Account) -> Result<Vec<Published>> {
        let Some(seed) = self.seed else { return Ok(Vec::new()) };
        let mut all = Vec::new();
        let mut note = |stored: DynamicObject| {
            let claims = secret::published_claims(&stored);
            if let Some(claims) =
                claims.filter(|claims| Some(&claims.account_uid) == account.object.metadata.uid.as_ref())
            {
                all.push(Published {
                    seed_namespace: stored.namespace().unwrap_or_default(),
                    version: stored.resource_version().unwrap_or_default(),
                    token: claims.secret,
                });
            }
            Ok(())
        };
        if let Some(namespace) = self.seed_namespace {
            Ensurer::new(seed.clone())
                .read(&secret::locator(namespace))
                .await?
                .into_iter()
                .try_for_each(&mut note)?;
        } else {
            let api = Api::all_with(seed.clone(), &ApiResource::erase::<Secret>(&()));
            let by_name = ListParams::default().fields(&format!("metadata.name={CSI_SECRET_NAME}"));
            for_each_listed("list the CSI Secrets", &api, by_name, &mut note).await?;
        }
        Ok(all)
    }

    /// Where no driver can be seen, there is none to wait for.
    async fn driver_restart(&self, published: &Published) -> Result<Progress> {
        let Some(seed) = self.seed else { return Ok(Progress::Done(())) };
        let driver = format!("Deployment {}/{DRIVER}", published.seed_namespace);
        let api = Api::namespaced_with(
            seed.clone(),
            &published.seed_namespace,
            &ApiResource::erase::<Deployment>(&()),
        );
        match call(format!("read {driver}"), api.get(DRIVER)).await {
            Ok(stored) if !runs_with(&stored, &published.version) => {
                Ok(Progress::waiting(format!("{driver} to restart with the new one"), RECHECK))
            }
            Err(error) if error.kind() != ErrorKind::NotFound && error.http_status() != Some(403) => {
                Err(error)
            }
            _ => Ok(Progress::Done(())),
        }
    }

    async fn delete(&self, mut account: Account, old: &[String]) -> Result<Vec<Change>> {
        let ensurer = self.infra.ensurer();
        let mut changes = Vec::new();
        for name in old {
            let locator = token_secret::desired(self.namespace, CSI_NAME, name);
            if let Some(stored) = ensurer.read(&locator).await?.filter(|stored| is_token_of(CSI_NAME, stored))
            {
                changes.push(ensurer.delete_stored(locator.resource(), &stored).await?);
            }
        }
        let record = TokenRecord { old: Vec::new(), unpublished_at: None, ..account.record() };
        self.infra.save_record(&mut account, &record, None).await?;
        Ok(changes)
    }
}
