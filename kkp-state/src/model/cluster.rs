//! The Cluster kind.

use std::collections::BTreeMap;

use kkp_core::__private::model::{model, resource};
use kube::api::ObjectMeta;

model! {
    /// A kOps cluster.
    pub struct Cluster {
        /// Standard metadata. The name is a DNS name.
        metadata: ObjectMeta = "metadata",
        /// The configuration.
        spec: ClusterSpec = "spec",
    }

    /// A cluster's configuration.
    pub struct ClusterSpec {
        /// Such as `aws`, `gce` or `hetzner`.
        cloud_provider: String = "cloudProvider",
        /// Such as `1.35.0`.
        kubernetes_version: String = "kubernetesVersion",
        /// The release channel.
        channel: String = "channel",
        /// The URL under which the cluster's files are kept. A store fills in its own folder.
        config_base: String = "configBase",
        /// The URL of the keys, if not `<configBase>/pki`.
        key_store: String = "keyStore",
        /// The URL of the secrets, if not `<configBase>/secrets`.
        secret_store: String = "secretStore",
        /// The DNS zone.
        dns_zone: String = "dnsZone",
        /// The API's public name.
        master_public_name: String = "masterPublicName",
        /// Further names in the API's certificate.
        additional_sans: Vec<String> = "additionalSans",
        /// The GCE project.
        project: String = "project",
        /// The identifier of an existing network.
        network_id: String = "networkID",
        /// The network's range.
        network_cidr: String = "networkCIDR",
        /// Further ranges of the network.
        additional_network_cidrs: Vec<String> = "additionalNetworkCIDRs",
        /// The range of pods and services.
        non_masquerade_cidr: String = "nonMasqueradeCIDR",
        /// The range of pods.
        pod_cidr: String = "podCIDR",
        /// The range of services.
        service_cluster_ip_range: String = "serviceClusterIPRange",
        /// The subnets.
        subnets: Vec<Subnet> = "subnets",
        /// How the cluster is reached.
        topology: Topology = "topology",
        /// The ranges that may use SSH.
        ssh_access: Vec<String> = "sshAccess",
        /// The ranges that may reach the API.
        kubernetes_api_access: Vec<String> = "kubernetesApiAccess",
        /// The ranges that may reach node ports.
        node_port_access: Vec<String> = "nodePortAccess",
        /// The etcd clusters.
        etcd_clusters: Vec<EtcdCluster> = "etcdClusters",
        /// Tags for cloud resources.
        cloud_labels: BTreeMap<String, String> = "cloudLabels",
        /// Further IAM policies, by role.
        additional_policies: BTreeMap<String, String> = "additionalPolicies",
        /// Files to put on nodes.
        file_assets: Vec<FileAsset> = "fileAssets",
        /// Kernel settings, each `name=value`.
        sysctl_parameters: Vec<String> = "sysctlParameters",
        /// `automatic` or `external`.
        update_policy: String = "updatePolicy",
    }

    /// A subnet.
    pub struct Subnet {
        /// The name by which instance groups refer to it.
        name: String = "name",
        /// `Public`, `Private`, `Utility` or `DualStack`.
        kind: String = "type",
        /// Its zone.
        zone: String = "zone",
        /// Its region.
        region: String = "region",
        /// Its range.
        cidr: String = "cidr",
        /// The identifier of an existing subnet.
        id: String = "id",
    }

    /// How a cluster is reached.
    pub struct Topology {
        /// Through which DNS.
        dns: DnsSpec = "dns",
    }

    /// A cluster's DNS.
    pub struct DnsSpec {
        /// `Public` (the default), `Private` or `None`.
        kind: String = "type",
    }

    /// An etcd cluster.
    pub struct EtcdCluster {
        /// `main`, `events`, `cilium` or `leases`.
        name: String = "name",
        /// Its members, an odd number.
        etcd_members: Vec<EtcdMember> = "etcdMembers",
        /// Such as `3.5.21`.
        version: String = "version",
        /// An image to use instead of the default.
        image: String = "image",
        /// Where its backups go.
        backups: EtcdBackups = "backups",
    }

    /// The backups of an etcd cluster.
    pub struct EtcdBackups {
        /// Their URL, if not below `<configBase>/backups`.
        backup_store: String = "backupStore",
    }

    /// A member of an etcd cluster.
    pub struct EtcdMember {
        /// Its name.
        name: String = "name",
        /// The control-plane group that it runs on.
        instance_group: String = "instanceGroup",
        /// The size of its volume in GB.
        volume_size: Option<i32> = "volumeSize",
        /// Whether that volume is encrypted.
        encrypted_volume: Option<bool> = "encryptedVolume",
    }

    /// A file to put on nodes.
    pub struct FileAsset {
        /// Its name.
        name: String = "name",
        /// Its path on the node.
        path: String = "path",
        /// Its mode as text, such as `0644`.
        mode: String = "mode",
        /// The roles that get it.
        roles: Vec<String> = "roles",
        /// Its content, which may be confidential.
        content: secrecy::SecretString = "content",
        /// Whether the content is base64.
        is_base64: bool = "isBase64",
    }
}

resource!(Cluster, "kops.k8s.io", "v1alpha2", "Cluster", "clusters", NamespaceResourceScope);

impl Cluster {
    /// Whether an etcd member runs on the group with this name.
    pub(crate) fn has_etcd_on(&self, group: &str) -> bool {
        self.spec
            .etcd_clusters
            .iter()
            .flat_map(|etcd| &etcd.etcd_members)
            .any(|member| member.instance_group == group)
    }

    /// A cluster with this name and spec.
    pub fn new(name: impl Into<String>, spec: ClusterSpec) -> Self {
        Self::named(name.into()).with_spec(spec)
    }
}
