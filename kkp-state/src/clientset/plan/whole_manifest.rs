//! Plans a manifest and applies it in one call.

use kkp_core::{Report, Result};

use super::apply::IfChanged;
use super::options::{Mode, PlanOptions};
use crate::clientset::manifest::Manifest;
use crate::clientset::store::Clientset;

impl Clientset {
    /// Creates every object of a manifest, as `kops create -f` does. If any is invalid or exists
    /// already, nothing is written, and the error names all of them.
    ///
    /// Like kOps it fills in `nonMasqueradeCIDR` and, on AWS, `networkCIDR`, with a warning. It assigns no
    /// ranges to subnets. In the report, the cluster's name stands in the place of a namespace.
    pub async fn create_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.write_manifest(manifest, Mode::Create).await
    }

    /// Overwrites the stored objects with a manifest's, as `kops replace -f` does. If any is invalid or
    /// missing, nothing is written. Objects that the manifest does not have are left alone.
    pub async fn replace_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.write_manifest(manifest, Mode::Replace).await
    }

    /// Creates the objects that are missing and overwrites the others, as `kops replace --force -f` does.
    /// This also finishes a [`create_manifest`](Self::create_manifest) that was interrupted.
    pub async fn apply_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.write_manifest(manifest, Mode::CreateOrReplace).await
    }

    async fn write_manifest(&self, manifest: &Manifest, mode: Mode) -> Result<Report> {
        let plan = Box::pin(self.plan_manifest(manifest, &PlanOptions { mode, prunes: false })).await?;
        self.warnings.announce(plan.warnings());
        let applied = self.run(&plan, IfChanged::Overwrite).await;
        match applied.report.writes().count() {
            0 => applied.into_complete(),
            written => applied.into_complete().map_err(|error| {
                error.with_context(format_args!("stopped after {written} of the manifest's objects"))
            }),
        }
    }
}
