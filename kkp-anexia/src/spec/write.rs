//! Writes the settings as a Machine's provider config.

use kkp_core::machine::ProviderConfig;
use serde_json::{Value, json};

use super::settings::AnexiaSpec;

impl From<AnexiaSpec> for ProviderConfig {
    /// The settings of a new Flatcar Machine, as today's machine-controller reads them.
    fn from(spec: AnexiaSpec) -> Self {
        let disks = spec
            .disks
            .iter()
            .map(|disk| json!({"size": disk.size_gb, "performanceType": disk.performance_type}));
        let networks =
            spec.networks.iter().map(|network| json!({"vlan": network.vlan, "prefixes": network.prefixes}));
        let block = [
            ("token", json!(spec.token)),
            ("locationID", json!(spec.location)),
            ("templateID", json!(spec.template.id)),
            ("template", json!(spec.template.name)),
            ("templateBuild", json!(spec.template.build)),
            ("cpus", json!(spec.cpus)),
            ("cpuPerformanceType", json!(spec.cpu_performance_type)),
            ("memory", json!(spec.memory_mib)),
            ("disks", disks.collect()),
            ("networks", networks.collect()),
        ];
        let mut config = Self::default()
            .with_cloud_provider("anexia")
            .with_cloud_provider_spec(block.into_iter().filter(|(_, value)| *value != "").collect::<Value>())
            .with_operating_system("flatcar")
            .with_operating_system_spec(json!({"provisioningUtility": "cloud-init"}))
            .with_ssh_public_keys(spec.ssh_public_keys);
        if !spec.dns_servers.is_empty() {
            let servers = spec
                .dns_servers
                .iter()
                .map(|server| server.map(|server| server.to_string()).unwrap_or_default());
            config.extra.insert("network".into(), json!({"dns": {"servers": servers.collect::<Value>()}}));
        }
        config
    }
}
