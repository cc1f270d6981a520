//! Machine providers that share a cloud provider's clients and trust rules.

use kkp_core::machine::UserCluster;
use kkp_core::{Error, Result};
use kkp_credentials::config_var::ConfigVarResolver;
use kube::ResourceExt;
use secrecy::ExposeSecret;

use super::home::Home;
use super::provider::{KUBECONFIG_VARIABLE, KubevirtMachineProvider};
use crate::cloud::KubevirtProvider;
use crate::desired::placement::{Place, Placement};
use crate::spec::read::datacenter_block;

impl KubevirtProvider {
    /// A provider of Machines whose VMs are in this infra namespace. It shares this one's clients and trust rules.
    pub fn machines(
        &self,
        resolver: impl Into<ConfigVarResolver>,
        namespace: impl Into<String>,
    ) -> KubevirtMachineProvider {
        KubevirtMachineProvider::on(self.clients.clone(), resolver.into(), Home::given(namespace.into()))
    }

    /// The provider of a user cluster's Machines, or `None` if its Cluster is another cloud's.
    ///
    /// The kubeconfig, the namespace, and the cluster's name and project all come from the Cluster.
    pub fn machines_of(&self, tenant: &UserCluster) -> Result<Option<KubevirtMachineProvider>> {
        let cluster = tenant.cluster();
        let Some(block) = &cluster.spec.cloud.kubevirt else { return Ok(None) };
        let home = match (tenant.datacenter(), Place::recorded(cluster)) {
            (Some(datacenter), _) => {
                let placement = Placement::of(datacenter_block(datacenter)?, cluster);
                Home::at(placement.place, placement.asked_instead.is_some())
            }
            (None, Some(recorded)) => Home::at(recorded, true),
            (None, None) => {
                return Err(Error::invalid(format!(
                    "the Seed has no datacenter {:?}",
                    cluster.spec.cloud.dc
                )));
            }
        };
        let mirrored = tenant.credential("kubevirt", "kubeConfig").map(ExposeSecret::expose_secret);
        let inline = Some(block.kubeconfig.expose_secret()).filter(|text| !text.is_empty());
        let environment = [
            (KUBECONFIG_VARIABLE, inline.or(mirrored).unwrap_or_default()),
            ("CLUSTER_ID", &cluster.name_any()),
            ("PROJECT_ID", cluster.labels().get("project-id").map_or("", String::as_str)),
        ];
        let resolver = ConfigVarResolver::new(tenant.client().clone())
            .with_environment(environment.into_iter().collect());
        Ok(Some(KubevirtMachineProvider::on(self.clients.clone(), resolver, home)))
    }
}
