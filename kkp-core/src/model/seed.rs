//! KKP's `Seed` and its datacenters.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::carried::{check_types, to_json};
use super::cluster::{CredentialsReference, CsiDriverOperator, StorageClass, VolumeSnapshotClass};
use crate::error::{Error, ErrorKind, Result};

crate::__model! {
    /// A seed cluster and its datacenters: `kubermatic.k8c.io/v1`, namespaced.
    ///
    /// ```
    /// use kkp_core::seed::{Datacenter, KubevirtDatacenter, Seed};
    ///
    /// let datacenter = Datacenter::kubevirt(KubevirtDatacenter::default());
    /// let seed = Seed::new("kubermatic", "seed").with_datacenter("kv-dc", datacenter);
    /// assert!(seed.datacenter("kv-dc").is_ok());
    /// assert_eq!(seed.datacenter("other").unwrap_err().kind(), kkp_core::ErrorKind::NotFound);
    /// ```
    pub struct Seed {
        /// Standard object metadata.
        metadata: ObjectMeta = "metadata",
        /// The configuration.
        spec: SeedSpec = "spec",
    }

    /// A Seed's `spec`.
    pub struct SeedSpec {
        /// The Secret with the seed's own kubeconfig. The CRD requires it; the SDK never reads it.
        kubeconfig: CredentialsReference = "kubeconfig",
        /// The datacenters by name.
        datacenters: BTreeMap<String, Datacenter> = "datacenters",
    }

    /// A place where clusters run.
    pub struct Datacenter {
        /// The configuration.
        spec: DatacenterSpec = "spec",
    }

    /// A datacenter's `spec`. The blocks of other providers are in `extra`.
    pub struct DatacenterSpec {
        /// How often a provider is reconciled, as a Go duration such as `1h30m`. The default is `6h`.
        provider_reconciliation_interval: String = "providerReconciliationInterval",
        /// The KubeVirt block.
        kubevirt: Option<KubevirtDatacenter> = "kubevirt",
    }

    /// A datacenter's `spec.kubevirt`.
    pub struct KubevirtDatacenter {
        /// Policies for every infra namespace.
        custom_network_policies: Vec<CustomNetworkPolicy> = "customNetworkPolicies",
        /// The VMs' DNS settings.
        dns_config: DnsConfig = "dnsConfig",
        /// Puts all clusters into one infra namespace.
        namespaced_mode: NamespacedMode = "namespacedMode",
        /// Whether the isolation policies are written. Unset means true.
        enable_default_network_policies: Option<bool> = "enableDefaultNetworkPolicies",
        /// Leaves the standard instancetypes out.
        disable_default_instance_types: bool = "disableDefaultInstanceTypes",
        /// Leaves the standard preference out.
        disable_default_preferences: bool = "disableDefaultPreferences",
        /// The storage classes that clusters get.
        infra_storage_classes: Vec<StorageClass> = "infraStorageClasses",
        /// The snapshot classes that clusters get in namespaced mode.
        infra_volume_snapshot_classes: Vec<VolumeSnapshotClass> = "infraVolumeSnapshotClasses",
        /// The CSI operator settings that clusters get.
        csi_driver_operator: Option<CsiDriverOperator> = "csiDriverOperator",
    }

    /// A NetworkPolicy for every infra namespace of a datacenter.
    pub struct CustomNetworkPolicy {
        /// The policy's name.
        name: String = "name",
        /// Its spec, as JSON so that fields of newer Kubernetes versions survive.
        spec: Value = "spec",
    }

    /// A pod's DNS settings.
    pub struct DnsConfig {
        /// IP addresses, which the isolation policy opens on port 53.
        nameservers: Vec<String> = "nameservers",
    }

    /// One infra namespace for all clusters of a datacenter.
    pub struct NamespacedMode {
        /// Whether the mode is on.
        enabled: bool = "enabled",
        /// The namespace. The default is `kubevirt-workload`.
        name: String = "name",
    }
}

crate::__resource!(Seed, "kubermatic.k8c.io", "v1", "Seed", "seeds", NamespaceResourceScope);

impl Seed {
    /// A Seed without datacenters, whose kubeconfig is said to be in the Secret `kubeconfig-<name>`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let namespace = namespace.into();
        let name = name.into();
        let kubeconfig = CredentialsReference::new(&namespace, format!("kubeconfig-{name}"));
        let mut seed = Self::named(name).with_spec(SeedSpec::default().with_kubeconfig(kubeconfig));
        seed.metadata.namespace = Some(namespace);
        seed
    }

    /// Adds or replaces a datacenter.
    #[must_use]
    pub fn with_datacenter(mut self, name: impl Into<String>, datacenter: Datacenter) -> Self {
        self.spec.datacenters.insert(name.into(), datacenter);
        self
    }

    /// The datacenter of this name. It is an error if it is missing or has a field of the wrong type.
    pub fn datacenter(&self, name: &str) -> Result<&Datacenter> {
        let seed = self.metadata.name.as_deref().unwrap_or_default();
        let Some(datacenter) = self.spec.datacenters.get(name) else {
            if self.spec.datacenters.is_empty() {
                self.check_types()?;
            }
            return Err(Error::new(ErrorKind::NotFound, format!("Seed {seed} has no datacenter {name:?}")));
        };
        datacenter.check_types(name)?;
        Ok(datacenter)
    }
}

impl Datacenter {
    /// A KubeVirt datacenter.
    pub fn kubevirt(block: KubevirtDatacenter) -> Self {
        Self::default().with_spec(DatacenterSpec::default().with_kubevirt(block))
    }

    pub(crate) fn check_types(&self, name: &str) -> Result<()> {
        check_types(self, &format!("spec.datacenters.{name}"), "the Seed")
    }
}

impl CustomNetworkPolicy {
    /// A policy from a typed spec.
    pub fn new(name: impl Into<String>, spec: &NetworkPolicySpec) -> Self {
        Self::default().with_name(name).with_spec(to_json(spec))
    }
}
