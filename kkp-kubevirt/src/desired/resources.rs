//! The KubeVirt and CDI objects that the provider writes. Other fields are carried in `extra`.

use std::collections::BTreeMap;

use kkp_core::__private::model::{model, resource};
use kkp_core::cluster::PreAllocatedDataVolume;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

model! {
    /// A disk that CDI fills.
    pub struct DataVolume {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// What to import, and into what.
        spec: DataVolumeSpec = "spec",
        /// How far CDI is.
        status: DataVolumeStatus = "status",
    }

    /// A DataVolume's spec, which CDI does not let change.
    pub struct DataVolumeSpec {
        /// Where the content comes from.
        source: DataVolumeSource = "source",
        /// The claim to make.
        pvc: Option<Claim> = "pvc",
    }

    /// The origin of a DataVolume's content.
    pub struct DataVolumeSource {
        /// An image to download.
        http: Option<HttpSource> = "http",
    }

    /// An image to download.
    pub struct HttpSource {
        /// Its URL.
        url: String = "url",
    }

    /// The spec of a DataVolume's claim.
    pub struct Claim {
        /// The storage class.
        storage_class_name: String = "storageClassName",
        /// Such as `ReadWriteOnce`.
        access_modes: Vec<String> = "accessModes",
        /// The size.
        resources: ClaimResources = "resources",
    }

    /// The size of a claim.
    pub struct ClaimResources {
        /// Quantities by resource name, such as `storage: 10Gi`.
        requests: BTreeMap<String, String> = "requests",
    }

    /// CDI's report on a DataVolume.
    pub struct DataVolumeStatus {
        /// Such as `ImportInProgress` or `Succeeded`.
        phase: String = "phase",
    }

    /// A VM size.
    pub struct VirtualMachineInstancetype {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// The size.
        spec: InstancetypeSpec = "spec",
    }

    /// The processors and memory of an instancetype.
    pub struct InstancetypeSpec {
        /// The processors.
        cpu: InstancetypeCpu = "cpu",
        /// The memory.
        memory: InstancetypeMemory = "memory",
    }

    /// The processors of an instancetype.
    pub struct InstancetypeCpu {
        /// How many the guest sees.
        guest: i32 = "guest",
    }

    /// The memory of an instancetype.
    pub struct InstancetypeMemory {
        /// The quantity that the guest sees, such as `8Gi`.
        guest: String = "guest",
    }

    /// Defaults for a VM's virtual hardware.
    pub struct VirtualMachinePreference {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// The defaults.
        spec: PreferenceSpec = "spec",
    }

    /// The defaults of a preference.
    pub struct PreferenceSpec {
        /// Those for processors.
        cpu: CpuPreference = "cpu",
    }

    /// Defaults for processors.
    pub struct CpuPreference {
        /// Such as `preferSockets`.
        preferred_cpu_topology: String = "preferredCPUTopology",
    }

    /// The deprecated forerunner of instancetypes.
    pub struct VirtualMachineInstancePreset {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// A selector and a partial VM domain, which the provider copies unread.
        spec: Value = "spec",
    }
}

resource!(DataVolume, "cdi.kubevirt.io", "v1beta1", "DataVolume", "datavolumes", NamespaceResourceScope);
resource!(
    VirtualMachineInstancetype,
    "instancetype.kubevirt.io",
    "v1beta1",
    "VirtualMachineInstancetype",
    "virtualmachineinstancetypes",
    NamespaceResourceScope
);
resource!(
    VirtualMachinePreference,
    "instancetype.kubevirt.io",
    "v1beta1",
    "VirtualMachinePreference",
    "virtualmachinepreferences",
    NamespaceResourceScope
);
resource!(
    VirtualMachineInstancePreset,
    "kubevirt.io",
    "v1",
    "VirtualMachineInstancePreset",
    "virtualmachineinstancepresets",
    NamespaceResourceScope
);

impl From<&PreAllocatedDataVolume> for DataVolume {
    fn from(entry: &PreAllocatedDataVolume) -> Self {
        let claim = Claim::default()
            .with_storage_class_name(&entry.storage_class)
            .with_access_modes(["ReadWriteOnce".into()])
            .with_resources(
                ClaimResources::default().with_requests([("storage".into(), entry.size.clone())]),
            );
        let source = DataVolumeSource::default().with_http(HttpSource::default().with_url(&entry.url));
        let mut volume = Self::named(entry.name.clone())
            .with_spec(DataVolumeSpec::default().with_source(source).with_pvc(claim));
        // CDI before 1.62 would otherwise collect the finished DataVolume, and it would be made again.
        let keep = ("cdi.kubevirt.io/storage.deleteAfterCompletion".into(), "false".into());
        volume.metadata.annotations = Some([keep].into_iter().chain(entry.annotations.clone()).collect());
        volume
    }
}

impl VirtualMachineInstancetype {
    /// An instancetype with this many processors and this quantity of memory.
    pub fn new(name: impl Into<String>, cpus: i32, memory: impl Into<String>) -> Self {
        let spec = InstancetypeSpec::default()
            .with_cpu(InstancetypeCpu::default().with_guest(cpus))
            .with_memory(InstancetypeMemory::default().with_guest(memory));
        Self::named(name.into()).with_spec(spec)
    }
}

impl VirtualMachinePreference {
    pub(crate) fn sockets_advantage() -> Self {
        let cpu = CpuPreference::default().with_preferred_cpu_topology("preferSockets");
        Self::named("sockets-advantage".into()).with_spec(PreferenceSpec::default().with_cpu(cpu))
    }
}

impl VirtualMachineInstancePreset {
    pub(crate) fn standard() -> Self {
        let size = json!({"cpu": "2", "memory": "8Gi"});
        Self::named("kubermatic-standard".into()).with_spec(json!({
            "selector": {"matchLabels": {"kubevirt.io/flavor": "kubermatic-standard"}},
            "domain": {"devices": {}, "resources": {"requests": size, "limits": size}},
        }))
    }

    pub(crate) fn copy(self) -> Self {
        let mut copy = Self::named(self.metadata.name.unwrap_or_default()).with_spec(self.spec);
        copy.metadata.labels = self.metadata.labels;
        copy
    }
}
