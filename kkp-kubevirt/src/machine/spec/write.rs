//! Writes the settings as a Machine's provider config.

use kkp_core::machine::ProviderConfig;
use serde_json::{Value, json};

use super::settings::{Disk, KubevirtSpec};

impl From<KubevirtSpec> for ProviderConfig {
    /// The settings of a new Machine, as machine-controller reads them.
    fn from(spec: KubevirtSpec) -> Self {
        let image = &spec.primary_disk;
        let mut primary_disk = disk(&image.disk);
        for (key, value) in [
            ("osImage", json!(image.image)),
            ("source", json!(image.source)),
            ("storageTarget", json!(image.storage_target)),
            ("pullMethod", json!(image.pull_method)),
            ("dataVolumeSecretRef", json!(image.credentials_secret)),
            ("extraHeaders", json!(image.extra_headers)),
            ("extraHeadersSecretRef", json!(image.extra_headers_secret)),
        ] {
            primary_disk[key] = value;
        }
        let template = json!({
            "vcpus": {"cores": (spec.cores > 0).then_some(spec.cores)},
            "cpus": spec.cpus,
            "memory": spec.memory,
            "primaryDisk": primary_disk,
            "secondaryDisks": spec.secondary_disks.iter().map(disk).collect::<Value>(),
        });
        let vm = json!({
            "instancetype": spec.instancetype,
            "preference": spec.preference,
            "template": template,
            "dnsPolicy": spec.dns_policy,
            "dnsConfig": spec.dns_config,
            "evictionStrategy": spec.eviction_strategy,
            "enableNetworkMultiQueue": spec.network_multi_queue,
            "location": {"region": spec.region, "zone": spec.zone},
            "providerNetwork": {"vpc": {"subnet": {"name": spec.subnet}}},
        });
        let affinity = &spec.node_affinity;
        let constraints = spec.spread_constraints.iter().map(|spread| {
            json!({"maxSkew": spread.max_skew, "topologyKey": spread.topology_key, "whenUnsatisfiable": spread.when_unsatisfiable})
        });
        let mut block = json!({
            "auth": {"kubeconfig": spec.kubeconfig},
            "clusterName": spec.cluster_name,
            "projectID": spec.project_id,
            "virtualMachine": vm,
            "affinity": {"nodeAffinityPreset": {"type": affinity.kind, "key": affinity.key, "values": affinity.values}},
            "topologySpreadConstraints": constraints.collect::<Value>(),
        });
        drop_unset(&mut block);
        Self::default()
            .with_cloud_provider("kubevirt")
            .with_cloud_provider_spec(block)
            .with_operating_system(json!(spec.operating_system).as_str().unwrap_or_default())
            .with_operating_system_spec(json!({}))
    }
}

fn disk(disk: &Disk) -> Value {
    json!({"size": disk.size, "storageClassName": disk.storage_class, "storageAccessType": disk.access_mode})
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(fields) => fields.retain(|_, value| {
            drop_unset(value);
            ![Value::Null, json!(""), json!([]), json!({})].contains(value)
        }),
        _ => {}
    }
}
