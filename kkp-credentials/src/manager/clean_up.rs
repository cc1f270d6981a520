//! The step that deletes a deleted Cluster's Secrets, and the search for those that were left behind.

use std::collections::BTreeSet;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::api::{call, for_each_listed};
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::cluster::CredentialsReference;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::{
    Cluster, Error, KubeUpdater, Outcome, Progress, Reconciled, Report, Result, Updater, finalizers,
};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::credentials_manager::{CredentialsManager, FINALIZER, MIRROR_NAME, RECHECK};
use super::secrets::{empty_secret, secret_change};
use crate::providers::block::{derived_names, references};
use crate::providers::table::PROVIDERS;
use crate::source::secret_source::SecretSource;

/// Knows which Clusters refer to a Secret.
#[async_trait]
pub(crate) trait SecretUsers: Sync {
    /// The name of a Cluster, other than `owner`, that refers to the Secret. It misses none that did so before the call.
    async fn other_user_of(&self, secret: &CredentialsReference, owner: &Cluster) -> Result<Option<String>>;
}

#[async_trait]
impl SecretUsers for CredentialsManager {
    async fn other_user_of(&self, secret: &CredentialsReference, owner: &Cluster) -> Result<Option<String>> {
        let mut user = None;
        self.for_each_cluster(|other| {
            if other.uid() != owner.uid() && references(other).contains(secret) {
                user = Some(other.name_any());
            }
        })
        .await?;
        Ok(user)
    }
}

impl CredentialsManager {
    /// Once the [`FINALIZER`] is the last one on a Cluster that is being deleted, deletes the mirror and
    /// the derived Secret, then removes it. A Secret that another Cluster refers to is kept.
    ///
    /// To find such a Cluster, this lists them all. The controller looks in its cache instead.
    pub async fn clean_up(&self, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        self.clean_up_asking(cluster, self).await
    }

    pub(crate) async fn clean_up_asking(
        &self,
        cluster: &Cluster,
        users: &dyn SecretUsers,
    ) -> Result<Progress<Reconciled>> {
        let mut report = Report::new();
        let Some(live) = found(self.reread(cluster).await)?.filter(|live| finalizers::has(live, FINALIZER))
        else {
            return Ok(Progress::Done(Reconciled::new(cluster.clone(), report)));
        };
        if live.metadata.deletion_timestamp.is_none() {
            return Err(Error::invalid(format!(
                "Cluster {} is not being deleted, so it needs its credentials",
                live.name_any()
            )));
        }
        if let Some(other) = live.finalizers().iter().find(|finalizer| *finalizer != FINALIZER) {
            return Ok(Progress::waiting(format!("the finalizer {other} to be removed"), RECHECK));
        }
        for secret in self.secrets_to_delete(&live, users, &mut report).await? {
            let desired = Desired::new(&empty_secret(&secret));
            report.push(Ensurer::new(self.client.clone()).delete(&desired).await?);
        }
        let updater: &dyn Updater<Cluster> = &KubeUpdater::new(self.client.clone());
        let released = found(updater.update(&live, |cluster| finalizers::remove(cluster, FINALIZER)).await)?;
        Ok(Progress::Done(Reconciled::new(released.unwrap_or(live), report)))
    }

    /// The mirror and the derived Secrets. One that another Cluster refers to is reported as skipped instead.
    async fn secrets_to_delete(
        &self,
        cluster: &Cluster,
        users: &dyn SecretUsers,
        report: &mut Report,
    ) -> Result<Vec<CredentialsReference>> {
        let mut secrets = Vec::new();
        if names::is_label(&cluster.status.namespace_name) {
            secrets.push(CredentialsReference::new(&cluster.status.namespace_name, MIRROR_NAME));
        }
        for name in derived_names(cluster).into_iter().filter(|name| names::is_subdomain(name)) {
            let derived = CredentialsReference::new(self.namespaces.home(), name);
            if self.client.secret(&derived.namespace, &derived.name).await?.is_none() {
                continue;
            }
            match users.other_user_of(&derived, cluster).await? {
                Some(other) => {
                    let skipped = Outcome::Skipped(format!("Cluster {other} refers to it"));
                    report.push(secret_change(&derived, skipped));
                }
                None => secrets.push(derived),
            }
        }
        Ok(secrets)
    }

    /// The Secrets in the home namespace that are named like derived ones, but that no Cluster derives
    /// or refers to. This only reads, and fetches no Secret's data.
    pub async fn orphans(&self) -> Result<Vec<CredentialsReference>> {
        let home = self.namespaces.home();
        names::check_namespace(home)?;
        // Secrets come first: one made after this list cannot be taken for an orphan.
        let api = Api::<Secret>::namespaced(self.client.clone(), home);
        let secrets =
            call(format!("list the Secrets in {home}"), api.list_metadata(&ListParams::default())).await?;
        let prefixes: Vec<_> =
            PROVIDERS.iter().filter(|row| row.has_credentials()).map(|row| row.secret_name("")).collect();
        let mut unused: BTreeSet<_> = secrets.iter().map(ResourceExt::name_any).collect();
        unused.retain(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        self.for_each_cluster(|cluster| {
            let referenced =
                references(cluster).into_iter().filter(|to| to.namespace == home).map(|to| to.name);
            for name in referenced.chain(derived_names(cluster)) {
                unused.remove(&name);
            }
        })
        .await?;
        Ok(unused.into_iter().map(|name| CredentialsReference::new(home, name)).collect())
    }

    async fn for_each_cluster(&self, mut visit: impl FnMut(&Cluster) + Send) -> Result<()> {
        let each = |cluster| {
            visit(&cluster);
            Ok(())
        };
        for_each_listed("list Clusters", &Api::all(self.client.clone()), ListParams::default(), each).await
    }
}
