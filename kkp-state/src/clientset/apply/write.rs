//! Writes a manifest's objects, and reports what changed.

use std::collections::BTreeMap;

use kkp_core::{Change, Outcome, Report, Result};
use kube::ResourceExt;

use super::check::check_manifest;
use super::mode::{Mode, cluster_of};
use crate::clientset::collection::Collection;
use crate::clientset::manifest::Manifest;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document};
use crate::validation::UpdateOptions;

impl Clientset {
    /// Creates every object of a manifest, as `kops create -f` does. If any is invalid or exists
    /// already, nothing is written, and the error names all of them.
    ///
    /// In the report, the cluster's name stands in the place of a namespace.
    pub async fn create_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.apply(manifest, Mode::Create).await
    }

    /// Overwrites the stored objects with a manifest's, as `kops replace -f` does. If any is invalid or
    /// missing, nothing is written. Objects that the manifest does not have are left alone.
    pub async fn replace_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.apply(manifest, Mode::Replace).await
    }

    /// Creates the objects that are missing and overwrites the others, as `kops replace --force -f` does.
    /// This also finishes a [`create_manifest`](Self::create_manifest) that was interrupted.
    pub async fn apply_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.apply(manifest, Mode::CreateOrReplace).await
    }

    async fn apply(&self, manifest: &Manifest, mode: Mode) -> Result<Report> {
        let clusters = check_manifest(self, manifest, mode).await?;
        let mut report = Report::new();
        match self.write_manifest(manifest, mode, &clusters, &mut report).await {
            Ok(()) => Ok(report),
            Err(error) if report.is_empty() => Err(error),
            Err(error) => {
                let written = report.len();
                Err(error.with_context(format_args!(
                    "stopped after the first {written} of the manifest's objects"
                )))
            }
        }
    }

    /// After a failure, `report` has what was written before it.
    async fn write_manifest(
        &self,
        manifest: &Manifest,
        mode: Mode,
        clusters: &BTreeMap<String, Cluster>,
        report: &mut Report,
    ) -> Result<()> {
        for cluster in &manifest.clusters {
            let outcome = write(&self.clusters(&UpdateOptions::new()), cluster, mode).await?;
            report.push(Change::new("Cluster", None, cluster.name_any(), outcome));
        }
        for group in &manifest.instance_groups {
            let cluster = cluster_of(group)?;
            let outcome = write(&self.instance_groups(cluster)?.groups, group, mode).await?;
            report.push(Change::new("InstanceGroup", Some(cluster), group.name_any(), outcome));
        }
        let outcome = if mode == Mode::Create { Outcome::Created } else { Outcome::Updated };
        for credential in &manifest.ssh_credentials {
            let Some(cluster) = clusters.get(cluster_of(credential)?) else { continue };
            self.ssh_credentials(cluster)?.add(&credential.spec.public_key).await?;
            report.push(Change::new("SSHCredential", Some(&cluster.name_any()), "admin", outcome.clone()));
        }
        if let [cluster] = &manifest.clusters[..]
            && !manifest.addons.is_empty()
        {
            self.addons(cluster)?.replace(&manifest.addons).await?;
            report.push(Change::new("Addons", Some(&cluster.name_any()), "default", outcome));
        }
        Ok(())
    }
}

async fn write<T: Document>(collection: &Collection<T>, object: &T, mode: Mode) -> Result<Outcome> {
    if mode.creates(collection, object).await? {
        collection.create(object).await?;
        return Ok(Outcome::Created);
    }
    let before = collection.stored(&object.name_any()).await?.resource_version();
    let after = collection.replace(object).await?.resource_version();
    Ok(if after == before { Outcome::Unchanged } else { Outcome::Updated })
}
