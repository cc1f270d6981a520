//! KKP's `Cluster` and its parts.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use secrecy::SecretString;
use serde_json::Value;

use super::carried::Field;
use crate::error::{Error, Result};

crate::__model! {
    /// A user cluster: `kubermatic.k8c.io/v1`, cluster-scoped.
    ///
    /// ```
    /// use kkp_core::cluster::{CloudSpec, Cluster, KubevirtCloudSpec};
    ///
    /// let kubevirt = KubevirtCloudSpec::default().with_kubeconfig("…");
    /// let cluster = Cluster::new("demo", "1.34.3", CloudSpec::kubevirt("kv-dc", kubevirt));
    /// assert_eq!(cluster.spec.cloud.provider()?, "kubevirt");
    /// # Ok::<(), kkp_core::Error>(())
    /// ```
    pub struct Cluster {
        /// Standard object metadata.
        metadata: ObjectMeta = "metadata",
        /// What the user asked for.
        spec: ClusterSpec = "spec",
        /// What controllers observed. A subresource: it is dropped on create.
        status: ClusterStatus = "status",
    }

    /// A Cluster's `spec`.
    pub struct ClusterSpec {
        /// The name that the dashboard shows.
        human_readable_name: String = "humanReadableName",
        /// The Kubernetes version.
        version: String = "version",
        /// `NodePort`, `LoadBalancer` or `Tunneling`.
        expose_strategy: String = "exposeStrategy",
        /// The networks inside the cluster.
        cluster_network: ClusterNetwork = "clusterNetwork",
        /// Where the cluster runs.
        cloud: CloudSpec = "cloud",
        /// Tells all controllers to leave the cluster alone.
        pause: bool = "pause",
        /// Turns the provider's CSI driver off.
        disable_csi_driver: bool = "disableCsiDriver",
    }

    /// The networks inside a cluster.
    pub struct ClusterNetwork {
        /// The DNS domain of services.
        dns_domain: String = "dnsDomain",
        /// kube-proxy's mode.
        proxy_mode: String = "proxyMode",
        /// Where pod addresses come from.
        pods: NetworkRanges = "pods",
        /// Where service addresses come from.
        services: NetworkRanges = "services",
    }

    /// Address ranges.
    pub struct NetworkRanges {
        /// The ranges, as CIDRs.
        cidr_blocks: Vec<String> = "cidrBlocks",
    }

    /// A Cluster's `spec.cloud`. The blocks of other providers are in `extra`.
    pub struct CloudSpec {
        /// The name of the datacenter in the Seed.
        dc: String = "dc",
        /// The provider's name; see also [`CloudSpec::provider`].
        provider_name: String = "providerName",
        /// The KubeVirt block.
        kubevirt: Option<KubevirtCloudSpec> = "kubevirt",
        /// The Anexia block.
        anexia: Option<AnexiaCloudSpec> = "anexia",
    }

    /// Names the Secret that holds a provider's credentials.
    pub struct CredentialsReference {
        /// The Secret's namespace. There is no default.
        namespace: String = "namespace",
        /// The Secret's name.
        name: String = "name",
    }

    /// A Cluster's `spec.cloud.anexia`.
    pub struct AnexiaCloudSpec {
        /// The Engine token. If not empty, it wins over the reference.
        token: SecretString = "token",
        /// A Secret with the key `token`.
        credentials_reference: Option<CredentialsReference> = "credentialsReference",
    }

    /// A Cluster's `spec.cloud.kubevirt`.
    pub struct KubevirtCloudSpec {
        /// The infra cluster's kubeconfig, plain or in base64. If not empty, it wins over the reference.
        kubeconfig: SecretString = "kubeconfig",
        /// A Secret with the key `kubeConfig`.
        credentials_reference: Option<CredentialsReference> = "credentialsReference",
        /// Images to import ahead of time.
        pre_allocated_data_volumes: Vec<PreAllocatedDataVolume> = "preAllocatedDataVolumes",
        /// The infra cluster's storage classes, in the form that KKP 2.21 reads.
        infra_storage_classes: Vec<String> = "infraStorageClasses",
        /// The infra cluster's storage classes that the user cluster offers.
        storage_classes: Vec<StorageClass> = "storageClasses",
        /// Likewise for snapshot classes.
        volume_snapshot_classes: Vec<VolumeSnapshotClass> = "volumeSnapshotClasses",
        /// Settings of the CSI driver's operator.
        csi_driver_operator: Option<CsiDriverOperator> = "csiDriverOperator",
    }

    /// An image that CDI imports into the infra namespace.
    pub struct PreAllocatedDataVolume {
        /// The DataVolume's name.
        name: String = "name",
        /// An `http`, `https` or `gs` URL.
        url: String = "url",
        /// A quantity of at least `1Mi`.
        size: String = "size",
        /// A storage class of the infra cluster.
        storage_class: String = "storageClass",
        /// Annotations for the DataVolume.
        annotations: BTreeMap<String, String> = "annotations",
    }

    /// A storage class of a KubeVirt infra cluster.
    pub struct StorageClass {
        /// Its name there.
        name: String = "name",
        /// Whether it is the user cluster's default.
        is_default_class: Option<bool> = "isDefaultClass",
    }

    /// A volume snapshot class of a KubeVirt infra cluster.
    pub struct VolumeSnapshotClass {
        /// Its name there.
        infra_volume_snapshot_class: String = "infraVolumeSnapshotClass",
        /// Whether it is the user cluster's default.
        is_default_class: Option<bool> = "isDefaultClass",
    }

    /// Settings of the KubeVirt CSI driver's operator.
    pub struct CsiDriverOperator {
        /// The registry to pull its images from.
        overwrite_registry: String = "overwriteRegistry",
    }

    /// A Cluster's `status`.
    pub struct ClusterStatus {
        /// The cluster's namespace in the seed, which KKP creates.
        namespace_name: String = "namespaceName",
        /// Where the cluster's API server is reached.
        address: ClusterAddress = "address",
        /// When the cloud provider last succeeded.
        last_provider_reconciliation: Option<Time> = "lastProviderReconciliation",
        /// Health by component.
        extended_health: ExtendedHealth = "extendedHealth",
        /// Conditions by type.
        conditions: BTreeMap<String, ClusterCondition> = "conditions",
    }

    /// Where a cluster's API server is reached.
    pub struct ClusterAddress {
        /// Its IP address.
        ip: String = "ip",
    }

    /// A cluster's health by component.
    pub struct ExtendedHealth {
        /// `HealthStatusUp`, `HealthStatusProvisioning` or `HealthStatusDown`.
        cloud_provider_infrastructure: String = "cloudProviderInfrastructure",
    }

    /// One of a Cluster's conditions.
    pub struct ClusterCondition {
        /// `True`, `False` or `Unknown`.
        status: String = "status",
        /// A word for the cause.
        reason: String = "reason",
        /// The cause, for people.
        message: String = "message",
        /// The version of the controller that wrote it.
        kubermatic_version: String = "kubermaticVersion",
        /// When it was last written.
        last_heartbeat_time: Option<Time> = "lastHeartbeatTime",
        /// When `status` last changed.
        last_transition_time: Option<Time> = "lastTransitionTime",
    }
}

crate::__resource!(Cluster, "kubermatic.k8c.io", "v1", "Cluster", "clusters", ClusterResourceScope);

impl Cluster {
    /// A Cluster with every field that the CRD requires: exposed by node port, with IPVS, pods in
    /// `172.26.0.0/16` and services in `10.241.0.0/20`.
    pub fn new(name: impl Into<String>, version: impl Into<String>, cloud: CloudSpec) -> Self {
        let name = name.into();
        let ranges = |cidr: &str| NetworkRanges::default().with_cidr_blocks([cidr.to_owned()]);
        let network = ClusterNetwork::default()
            .with_dns_domain("cluster.local")
            .with_proxy_mode("ipvs")
            .with_pods(ranges("172.26.0.0/16"))
            .with_services(ranges("10.241.0.0/20"));
        let spec = ClusterSpec::default()
            .with_human_readable_name(&name)
            .with_version(version)
            .with_expose_strategy("NodePort")
            .with_cluster_network(network)
            .with_cloud(cloud);
        Self::named(name).with_spec(spec)
    }
}

impl CloudSpec {
    /// A cluster in datacenter `dc` of any provider, whose block is given as JSON.
    pub fn new(dc: impl Into<String>, provider: &str, block: Value) -> Self {
        Self::from_json([(provider, block)].into_iter().collect()).with_dc(dc).with_provider_name(provider)
    }

    /// A cluster in the KubeVirt datacenter `dc`.
    pub fn kubevirt(dc: impl Into<String>, block: KubevirtCloudSpec) -> Self {
        Self::default().with_dc(dc).with_provider_name("kubevirt").with_kubevirt(block)
    }

    /// A cluster in the Anexia datacenter `dc`.
    pub fn anexia(dc: impl Into<String>, block: AnexiaCloudSpec) -> Self {
        Self::default().with_dc(dc).with_provider_name("anexia").with_anexia(block)
    }

    /// The key of the one provider block. None or several are an error, which the CRD lets through.
    pub fn provider(&self) -> Result<&str> {
        match self.providers().collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(Error::invalid("spec.cloud has no provider block")),
            ref several => {
                Err(Error::invalid(format!("spec.cloud has several provider blocks: {}", several.join(", "))))
            }
        }
    }

    pub(crate) fn providers(&self) -> impl Iterator<Item = &str> {
        let typed = [self.anexia.as_ref().map(|_| "anexia"), self.kubevirt.as_ref().map(|_| "kubevirt")];
        let carried = self.extra.iter().filter(|(_, block)| block.is_object()).map(|(key, _)| key.as_str());
        typed.into_iter().flatten().chain(carried)
    }
}

impl CredentialsReference {
    /// A reference to the Secret `namespace/name`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self::default().with_namespace(namespace).with_name(name)
    }
}

impl PreAllocatedDataVolume {
    /// An entry with its four required fields.
    pub fn new(
        name: impl Into<String>,
        url: impl Into<String>,
        size: impl Into<String>,
        storage_class: impl Into<String>,
    ) -> Self {
        Self::default().with_name(name).with_url(url).with_size(size).with_storage_class(storage_class)
    }
}
