//! Takes the snapshot of a pass, in one wave of reads.

use std::slice;

use futures::future::OptionFuture;
use futures::join;
use kkp_core::__private::api::concurrently;
use kkp_core::__private::error::found;
use kkp_core::Result;
use kkp_core::ensure::{Desired, Ensurer};
use kube::Api;
use kube::api::ListParams;

use super::snapshot::{InfraSnapshot, Listed, SeenNamespace, Snapshot, VmiPresets};
use crate::csi::secret;
use crate::desired::objects::{CSI_NAME, InfraObjects, vmi_presets};
use crate::desired::policies;
use crate::infra::client::{InfraClient, PARALLEL_REQUESTS};

pub(super) struct Observer<'a> {
    pub(super) infra: &'a InfraClient,
    /// `None` if the CSI Secret is left to another program.
    pub(super) seed: Option<&'a Ensurer>,
    pub(super) seed_namespace: &'a str,
    pub(super) desired: &'a InfraObjects,
    pub(super) wants_vmi_presets: bool,
}

impl Observer<'_> {
    /// Reads the rest while `infra` finds out what the infra namespace holds.
    pub(super) async fn snapshot_with(
        &self,
        infra: impl Future<Output = Result<InfraSnapshot>>,
    ) -> Result<Snapshot> {
        let locator = secret::locator(self.seed_namespace);
        let (infra, vmi_presets, csi_secret) = join!(
            infra,
            OptionFuture::from(self.wants_vmi_presets.then(|| self.read_vmi_presets())),
            OptionFuture::from(self.seed.map(|seed| seed.read(&locator))),
        );
        Ok(Snapshot { infra: infra?, vmi_presets, csi_secret })
    }

    pub(super) async fn read_infra(&self) -> Result<InfraSnapshot> {
        let ensurer = self.infra.ensurer();
        let desired = self.desired;
        let policy_kind = policies::resource();
        let volumes = desired.volumes.iter().map(|volume| self.list(slice::from_ref(volume))).collect();
        let (namespace, role, binding, account, policies, instancetypes, preferences, volumes) = join!(
            self.read_namespace(),
            ensurer.read(&desired.role),
            ensurer.read(&desired.binding),
            self.infra.read_account(self.namespace(), CSI_NAME),
            ensurer.list(&policy_kind, Some(self.namespace())),
            self.list(&desired.instancetypes),
            self.list(&desired.preferences),
            concurrently(PARALLEL_REQUESTS, volumes),
        );
        Ok(InfraSnapshot {
            namespace: namespace?,
            role,
            binding,
            account,
            policies,
            instancetypes,
            preferences,
            volumes,
        })
    }

    fn namespace(&self) -> &str {
        self.desired.namespace.name()
    }

    async fn read_namespace(&self) -> Result<SeenNamespace> {
        match self.infra.ensurer().read(&self.desired.namespace).await {
            Ok(Some(namespace)) => Ok(SeenNamespace::Stored(Box::new(namespace))),
            Ok(None) => Ok(SeenNamespace::Missing),
            Err(error) if self.desired.is_shared && error.http_status() == Some(403) => {
                Ok(SeenNamespace::Forbidden)
            }
            Err(error) => Err(error),
        }
    }

    /// A list, unlike a get, tells a missing CRD from a missing object.
    async fn list(&self, wanted: &[Desired]) -> Listed {
        let (kind, params) = match wanted {
            [] => return Ok(Some(Vec::new())),
            [only] => {
                (only.resource(), ListParams::default().fields(&format!("metadata.name={}", only.name())))
            }
            [first, ..] => (first.resource(), ListParams::default()),
        };
        let api = self.infra.dynamic_api(self.namespace(), kind);
        let action = format!("list {} in {}", kind.plural, self.namespace());
        Ok(found(self.infra.call(action, api.list(&params)).await)?.map(|list| list.items))
    }

    async fn read_vmi_presets(&self) -> Result<VmiPresets> {
        let api = Api::namespaced(self.infra.client().clone(), "default");
        let templates = found(
            self.infra.call("list the VMI presets in default", api.list(&ListParams::default())).await,
        )?;
        let desired = vmi_presets(self.namespace(), templates.map(|list| list.items).unwrap_or_default());
        Ok(VmiPresets { stored: self.list(&desired).await, desired })
    }
}
