//! The settings as types.

use k8s_openapi::api::core::v1::PodDNSConfig;
use kkp_credentials::config_var::{ConfigVarBool, ConfigVarString};
use serde::Serialize;

/// The settings of a KubeVirt Machine, as machine-controller has them. An empty setting is unset.
///
/// The [module](crate::machine) has an example. It converts into the `ProviderConfig` of a new Machine.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KubevirtSpec {
    /// The infra cluster's kubeconfig. An inline value is in base64, and wins over a reference.
    /// Without either, the variable `KUBEVIRT_KUBECONFIG` counts.
    pub kubeconfig: ConfigVarString,
    /// Tells this cluster's VMs from others in the namespace. The variable `CLUSTER_ID` wins over it.
    pub cluster_name: ConfigVarString,
    /// The KKP project. The variable `PROJECT_ID` wins over it.
    pub project_id: ConfigVarString,
    /// What the image runs.
    pub operating_system: OperatingSystem,
    /// The size, in place of the next three. Its kind is looked up, whatever is given.
    pub instancetype: Option<Matcher>,
    /// The processor cores. Unless it is zero, it wins over `cpus`.
    pub cores: u32,
    /// The processors, as a quantity of the VM's pod.
    pub cpus: ConfigVarString,
    /// The memory, such as `8Gi`.
    pub memory: ConfigVarString,
    /// Defaults for the virtual hardware.
    pub preference: Option<Matcher>,
    /// The disk with the image.
    pub primary_disk: PrimaryDisk,
    /// Further disks, which start blank.
    pub secondary_disks: Vec<Disk>,
    /// `ClusterFirst`, `ClusterFirstWithHostNet`, `Default` or `None`.
    pub dns_policy: ConfigVarString,
    /// The nameservers, which the policy `None` needs.
    pub dns_config: Option<PodDNSConfig>,
    /// What happens when its infra node is drained.
    pub eviction_strategy: EvictionStrategy,
    /// Whether the network interface has a queue for each processor (it has).
    pub network_multi_queue: ConfigVarBool,
    /// The region's label.
    pub region: String,
    /// The zone's label.
    pub zone: String,
    /// The Kube-OVN subnet.
    pub subnet: String,
    /// The infra nodes that it runs on.
    pub node_affinity: NodeAffinity,
    /// How a MachineDeployment's VMs are spread. By default, over the infra nodes.
    pub spread_constraints: Vec<SpreadConstraint>,
}

/// What an image runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OperatingSystem {
    /// Ubuntu.
    #[default]
    Ubuntu,
    /// Red Hat Enterprise Linux.
    Rhel,
    /// Rocky Linux.
    RockyLinux,
    /// Flatcar, which gets its user data through Ignition.
    Flatcar,
}

/// What happens to a VM when its infra node is drained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum EvictionStrategy {
    /// KKP deletes the Machine.
    #[default]
    External,
    /// KubeVirt moves it.
    LiveMigrate,
}

/// Names an instancetype or a preference.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Matcher {
    /// Its name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its kind. KubeVirt's default is the cluster-wide one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The `ControllerRevision` that holds a copy of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub revision_name: String,
    /// The volume whose labels name it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub infer_from_volume: String,
    /// `Reject` or `Ignore`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub infer_from_volume_failure_policy: String,
}

/// A disk's size and storage.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Disk {
    /// A quantity, such as `40Gi`.
    pub size: ConfigVarString,
    /// The storage class.
    pub storage_class: ConfigVarString,
    /// Such as `ReadWriteMany`. By default, the class's StorageProfile tells.
    pub access_mode: ConfigVarString,
}

/// The disk with the image.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PrimaryDisk {
    /// Its size and storage.
    pub disk: Disk,
    /// A URL, or a volume claim as `name` or `namespace/name`.
    pub image: ConfigVarString,
    /// `http`, `registry` or `pvc`. By default, the image tells.
    pub source: ConfigVarString,
    /// `pvc` to ask for a plain claim, and else CDI's `storage`.
    pub storage_target: ConfigVarString,
    /// For a registry: `node`, which is the default, or `pod`.
    pub pull_method: ConfigVarString,
    /// The infra Secret with the download's credentials.
    pub credentials_secret: ConfigVarString,
    /// The download's further headers, each as `Name: value`.
    pub extra_headers: Vec<String>,
    /// The infra Secret whose keys and values are such headers, in place of the last.
    pub extra_headers_secret: ConfigVarString,
}

/// Which infra nodes a VM runs on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeAffinity {
    /// `hard` or `soft`. Without it there is no affinity.
    pub kind: ConfigVarString,
    /// The nodes' label.
    pub key: ConfigVarString,
    /// Its values. Without any, the label only has to exist.
    pub values: Vec<ConfigVarString>,
}

/// A topology spread constraint among a MachineDeployment's VMs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SpreadConstraint {
    /// A whole number.
    pub max_skew: ConfigVarString,
    /// The nodes' label.
    pub topology_key: ConfigVarString,
    /// `DoNotSchedule` or `ScheduleAnyway`.
    pub when_unsatisfiable: ConfigVarString,
}

impl KubevirtSpec {
    /// Settings that still need a [size](Self::with_size) or an [instancetype](Self::with_instancetype).
    pub fn new(operating_system: OperatingSystem, primary_disk: PrimaryDisk) -> Self {
        Self { operating_system, primary_disk, ..Self::default() }
    }

    /// Sets the cores, and the memory as a quantity.
    #[must_use]
    pub fn with_size(mut self, cores: u32, memory: impl Into<ConfigVarString>) -> Self {
        self.cores = cores;
        self.memory = memory.into();
        self
    }

    /// Sets the instancetype, such as `standard-4`.
    #[must_use]
    pub fn with_instancetype(mut self, name: impl Into<String>) -> Self {
        self.instancetype = Some(Matcher { name: name.into(), ..Matcher::default() });
        self
    }

    /// Adds a blank disk.
    #[must_use]
    pub fn with_disk(mut self, disk: Disk) -> Self {
        self.secondary_disks.push(disk);
        self
    }

    /// Sets the kubeconfig: a reference, or a value in base64.
    #[must_use]
    pub fn with_kubeconfig(mut self, kubeconfig: impl Into<ConfigVarString>) -> Self {
        self.kubeconfig = kubeconfig.into();
        self
    }

    /// Sets the cluster's name.
    #[must_use]
    pub fn with_cluster_name(mut self, name: impl Into<ConfigVarString>) -> Self {
        self.cluster_name = name.into();
        self
    }
}

impl Disk {
    /// A disk of this size and class.
    pub fn new(size: impl Into<ConfigVarString>, storage_class: impl Into<ConfigVarString>) -> Self {
        Self { size: size.into(), storage_class: storage_class.into(), ..Self::default() }
    }
}

impl PrimaryDisk {
    /// A disk of this size and class, filled with the image.
    pub fn new(
        image: impl Into<ConfigVarString>,
        size: impl Into<ConfigVarString>,
        storage_class: impl Into<ConfigVarString>,
    ) -> Self {
        Self { disk: Disk::new(size, storage_class), image: image.into(), ..Self::default() }
    }
}
