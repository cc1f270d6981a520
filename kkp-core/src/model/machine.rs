//! machine-controller's `Machine` and its parts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

crate::__model! {
    /// A node's VM (`cluster.k8s.io/v1alpha1`). Its CRD has no schema, and its status is no subresource.
    ///
    /// ```
    /// use kkp_core::machine::{Machine, ProviderConfig};
    ///
    /// let config = ProviderConfig::default().with_cloud_provider("anexia");
    /// assert_eq!(Machine::new("kube-system", "worker-0", config).cloud_provider(), "anexia");
    /// ```
    pub struct Machine {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// What to build.
        spec: MachineSpec = "spec",
        /// What is built.
        status: MachineStatus = "status",
    }

    /// What a Machine asks for.
    pub struct MachineSpec {
        /// The settings for the provider.
        provider_spec: ProviderSpec = "providerSpec",
        /// The ID by which the Node is found.
        provider_id: String = "providerID",
    }

    /// The envelope of the provider's settings.
    pub struct ProviderSpec {
        /// The settings.
        value: ProviderConfig = "value",
    }

    /// The settings that all providers share, and one block that is the provider's own.
    pub struct ProviderConfig {
        /// The provider's name.
        cloud_provider: String = "cloudProvider",
        /// The provider's own block, which may hold credentials.
        cloud_provider_spec: Value = "cloudProviderSpec",
        /// Such as `flatcar`.
        operating_system: String = "operatingSystem",
        /// Settings for that system.
        operating_system_spec: Value = "operatingSystemSpec",
        /// Public keys in OpenSSH's format.
        ssh_public_keys: Vec<String> = "sshPublicKeys",
    }

    /// What is known of a Machine's VM.
    pub struct MachineStatus {
        /// The provider's own record.
        provider_status: Value = "providerStatus",
        /// The VM's addresses.
        addresses: Vec<MachineAddress> = "addresses",
        /// The text of a [`TerminalReason`](crate::machine::TerminalReason).
        error_reason: String = "errorReason",
        /// The terminal error.
        error_message: String = "errorMessage",
        /// The Node, once it has been found.
        node_ref: Option<NodeRef> = "nodeRef",
    }

    /// An address of a VM.
    pub struct MachineAddress {
        /// Such as `InternalIP` or `ExternalIP`.
        kind: String = "type",
        /// The address.
        address: String = "address",
    }

    /// A Machine's Node.
    pub struct NodeRef {
        /// Its name.
        name: String = "name",
    }
}

crate::__resource!(Machine, "cluster.k8s.io", "v1alpha1", "Machine", "machines", NamespaceResourceScope);

impl Machine {
    /// A Machine with these settings.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>, config: ProviderConfig) -> Self {
        let spec = MachineSpec::default().with_provider_spec(ProviderSpec::default().with_value(config));
        let mut machine = Self::named(name.into()).with_spec(spec);
        machine.metadata.namespace = Some(namespace.into());
        machine
    }

    /// Adds what machine-controller's webhook demands of a new Machine: the kubelet's version, and `spec.metadata`.
    #[must_use]
    pub fn with_kubelet_version(mut self, version: impl Into<String>) -> Self {
        let name = self.metadata.name.clone();
        self.spec.extra.insert("versions".into(), json!({"kubelet": version.into()}));
        self.spec.extra.entry("metadata").or_insert_with(|| json!({"name": name}));
        self
    }

    /// The name that its Node is to have: `spec.metadata.name`, or else its own.
    pub fn node_name(&self) -> &str {
        let in_spec = self.spec.extra.get("metadata").and_then(|metadata| metadata["name"].as_str());
        in_spec.filter(|name| !name.is_empty()).or(self.metadata.name.as_deref()).unwrap_or_default()
    }

    /// The provider's name. As in Go, its key may be spelt in any case.
    pub fn cloud_provider(&self) -> &str {
        let config = &self.spec.provider_spec.value;
        if !config.cloud_provider.is_empty() {
            return &config.cloud_provider;
        }
        let other_case = config.extra.iter().find(|(key, _)| key.eq_ignore_ascii_case("cloudProvider"));
        other_case.and_then(|(_, name)| name.as_str()).unwrap_or_default()
    }
}

impl From<std::net::IpAddr> for MachineAddress {
    /// RFC 1918 and `fc00::/7` addresses are `InternalIP`, and all others `ExternalIP`.
    fn from(address: std::net::IpAddr) -> Self {
        let is_private = match address {
            std::net::IpAddr::V4(address) => address.is_private(),
            std::net::IpAddr::V6(address) => address.is_unique_local(),
        };
        Self::default()
            .with_kind(if is_private { "InternalIP" } else { "ExternalIP" })
            .with_address(address.to_string())
    }
}

impl Machine {
    /// Whether `status` is absent or an object. One of another type is carried, and a write would destroy it.
    #[cfg(feature = "runtime")]
    pub(crate) fn has_writable_status(&self) -> bool {
        self.extra.get("status").is_none_or(|status| status.is_null() || status.is_object())
    }
}
