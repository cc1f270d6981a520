//! The step that moves inline credentials into the derived Secret.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::api::retry_on_conflict;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{
    Change, Cluster, Error, KubeUpdater, Outcome, Reconciled, Report, Result, Updater, finalizers,
};
use kube::ResourceExt;

use super::credentials_manager::{CredentialsManager, FINALIZER, RETRIES, cluster_changed};
use super::merge::{has_old_keys, merged};
use super::scrub::scrubbed;
use super::secrets::{PROJECT_LABEL, write_secret};
use crate::providers::block::Block;
use crate::source::data::SecretData;
use crate::source::secret_source::secret_not_found;

/// What a Cluster's reference leads to.
#[derive(Default)]
struct Referenced {
    data: Option<SecretData>,
    /// The Secret, if the data is from the seed.
    in_seed: Option<Secret>,
}

impl CredentialsManager {
    /// Adds the [`FINALIZER`], stores inline credentials in the Secret `credential-<provider>-<cluster>`,
    /// and only then removes them from the Cluster and from kubectl's last-applied annotation.
    ///
    /// Inline values are laid over those of the referenced Secret, so a partial update keeps the rest.
    /// A Cluster that is being deleted is left as it is.
    pub async fn migrate(&self, cluster: &Cluster) -> Result<Reconciled> {
        let mut report = Report::new();
        let mut callers_view = Some(cluster.clone());
        let migrated = retry_on_conflict!(RETRIES, async {
            let current = match callers_view.take() {
                Some(current) => current,
                None => self.reread(cluster).await?,
            };
            self.migrate_once(current, &mut report).await
        })?;
        Ok(Reconciled::new(migrated, report))
    }

    async fn migrate_once(&self, cluster: Cluster, report: &mut Report) -> Result<Cluster> {
        if cluster.metadata.deletion_timestamp.is_some() {
            return Ok(cluster);
        }
        let mut with_finalizer = cluster.clone();
        finalizers::add(&mut with_finalizer, FINALIZER);
        let cluster = self.save(&cluster, &with_finalizer, report).await?;

        let block = Block::of(&cluster)?;
        let Referenced { data: referenced, in_seed } = match &block.reference {
            Some(to) => self.find_referenced(to).await?,
            None => Referenced::default(),
        };
        let stored = referenced.clone().unwrap_or_default();
        // Keys in the user's own source are not ours to rename.
        let has_old_keys = in_seed.is_some() && has_old_keys(block.provider, &stored);
        if !block.has_inline() && !has_old_keys {
            // There is nothing to store, but the Cluster may still hold copies.
            return self.save(&cluster, &scrubbed(&cluster, &block, &stored, None), report).await;
        }
        if let Some(to) = &block.reference
            && referenced.is_none()
            && !block.is_complete_inline()
        {
            // The rest may be in that Secret, which can arrive after the Cluster.
            return Err(secret_not_found(&to.namespace, &to.name));
        }

        let project = project_of(&cluster)?;
        let data = merged(&block, &stored)?;
        let derived_name = block.provider.secret_name(&cluster.name_any());
        let derived = CredentialsReference::new(self.namespaces.home(), derived_name);
        let refers_to_derived = block.reference.as_ref() == Some(&derived);
        if self.read_from_source(&derived).await?.is_some() {
            let name = &derived.name;
            return Err(Error::invalid(format!(
                "the inline credentials stay, since the source's own {name} would hide them: change them there"
            )));
        }
        let existing = if refers_to_derived { in_seed } else { self.read_secret(&derived).await? };
        if self.reread(&cluster).await?.resource_version() != cluster.resource_version() {
            return Err(cluster_changed(&cluster));
        }
        report.push(write_secret(&self.client, &derived, existing, &data, Some(project)).await?);
        self.save(&cluster, &scrubbed(&cluster, &block, &data, Some(&derived)), report).await
    }

    async fn find_referenced(&self, to: &CredentialsReference) -> Result<Referenced> {
        if let Some(data) = self.read_from_source(to).await? {
            return Ok(Referenced { data: Some(data), in_seed: None });
        }
        let in_seed = self.read_secret(to).await?;
        Ok(Referenced { data: in_seed.as_ref().map(SecretData::from), in_seed })
    }

    async fn save(&self, before: &Cluster, after: &Cluster, report: &mut Report) -> Result<Cluster> {
        let saved = KubeUpdater::new(self.client.clone()).save(before, after).await?;
        if saved.resource_version() != before.resource_version() {
            report.push(Change::new("Cluster", None, saved.name_any(), Outcome::Updated));
        }
        Ok(saved)
    }
}

fn project_of(cluster: &Cluster) -> Result<&str> {
    match cluster.labels().get(PROJECT_LABEL) {
        Some(project) if !project.is_empty() => Ok(project),
        _ => Err(Error::invalid(format!(
            "Cluster {} needs the label {PROJECT_LABEL} for its credential Secret",
            cluster.name_any()
        ))),
    }
}
