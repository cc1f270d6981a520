//! The step that copies the referenced Secret into the Cluster's namespace.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::api::retry_on_conflict;
use kkp_core::__private::error::found;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{Cluster, Progress, Reconciled, Report, Result};

use super::credentials_manager::{CredentialsManager, MIRROR_NAME, RECHECK, RETRIES, cluster_changed};
use super::secrets::write_secret;
use crate::providers::block::{Block, references};
use crate::source::secret_source::{read, secret_not_found};

impl CredentialsManager {
    /// Copies the referenced Secret's data to [`MIRROR_NAME`] in the Cluster's namespace.
    ///
    /// A mirror with the right data is never written, since that would restart control-plane pods.
    /// Without a reference there is nothing to do, and an older mirror stays.
    pub async fn mirror(&self, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let mut callers_view = Some(cluster.clone());
        retry_on_conflict!(RETRIES, async {
            let current = match callers_view.take() {
                Some(current) => current,
                None => self.reread(cluster).await?,
            };
            self.mirror_once(current).await
        })
    }

    async fn mirror_once(&self, cluster: Cluster) -> Result<Progress<Reconciled>> {
        let mut report = Report::new();
        let to = match Block::of(&cluster)?.reference {
            Some(to) if cluster.metadata.deletion_timestamp.is_none() => to,
            _ => return Ok(Progress::Done(Reconciled::new(cluster, report))),
        };
        let namespace = &cluster.status.namespace_name;
        if namespace.is_empty() {
            return Ok(Progress::waiting("status.namespaceName to be set", RECHECK));
        }

        let existing = read::<Secret>(&self.client, namespace, MIRROR_NAME).await?;
        let (referenced, live) = futures::try_join!(self.read_referenced(&to), self.reread(&cluster))?;
        if references(&live) != references(&cluster) || live.metadata.deletion_timestamp.is_some() {
            return Err(cluster_changed(&cluster));
        }
        let referenced = referenced.ok_or_else(|| secret_not_found(&to.namespace, &to.name))?;

        let mirror = CredentialsReference::new(namespace, MIRROR_NAME);
        let written = write_secret(&self.client, &mirror, existing, &referenced, None).await;
        let Some(change) = found(written)? else {
            return Ok(Progress::waiting(format!("namespace {namespace} to be created"), RECHECK));
        };
        report.push(change);
        Ok(Progress::Done(Reconciled::new(live, report)))
    }
}
