//! The rules for a cluster as a whole: its name, version, cloud and DNS.

use kkp_core::__private::syntax::names::{SUBDOMAIN_RULE, is_subdomain};
use kkp_core::{Result, Warning};

use super::common::Machines;
use super::node::{Node, review};
use super::review::{Review, Strictness};
use super::update_options::UpdateOptions;
use super::{addons, common, components, etcd, iam, load_balancer, network, plug_ins, types, version};
use crate::model::{Cluster, Document};

const CLOUDS: [&str; 8] =
    ["aws", "azure", "digitalocean", "gce", "hetzner", "linode", "openstack", "scaleway"];
/// kOps cannot even read a cluster that has one of these under another cloud.
const SETTINGS_OF: [(&str, &[&str]); 2] = [
    (
        "aws",
        &[
            "warmPool",
            "nodeTerminationHandler",
            "awsLoadBalancerController",
            "podIdentityWebhook",
            "cloudConfig.awsEBSCSIDriver",
            "cloudConfig.disableSecurityGroupIngress",
            "cloudConfig.elbSecurityGroup",
            "cloudConfig.nlbSecurityGroupMode",
            "cloudConfig.nodeIPFamilies",
            "cloudConfig.spotinstOrientation",
            "cloudConfig.spotinstProduct",
            "cloudConfig.useIPBasedNodeNames",
        ],
    ),
    (
        "gce",
        &[
            "cloudConfig.gceServiceAccount",
            "cloudConfig.gceUseStartupScript",
            "cloudConfig.gcpPDCSIDriver",
            "cloudConfig.multizone",
            "cloudConfig.nodeInstancePrefix",
            "cloudConfig.nodeTags",
        ],
    ),
];

impl Cluster {
    /// Checks the rules for a new cluster. The error lists every violation.
    pub fn validate(&self) -> Result<()> {
        review_cluster(self).conclude(Strictness::Lenient).map(drop)
    }

    /// Checks the rules for changing `old` into this cluster. A fault that `old` has too is no error.
    pub fn validate_update(&self, old: &Self, options: &UpdateOptions) -> Result<()> {
        review_cluster_update(self, old, options).conclude(Strictness::Lenient).map(drop)
    }

    /// What does not stop a write, but needs a look: unknown fields, and rules that depend on kOps' version.
    pub fn warnings(&self) -> Vec<Warning> {
        review_cluster(self).warnings()
    }
}

pub(crate) fn review_cluster(cluster: &Cluster) -> Review {
    review(cluster, rules)
}

pub(crate) fn review_cluster_update(new: &Cluster, old: &Cluster, options: &UpdateOptions) -> Review {
    let update_rules = |cluster: &Node<'_>| {
        rules(cluster);
        version::update_rules(&cluster.at("spec.kubernetesVersion"), &old.spec.kubernetes_version);
        etcd::update_rules(&cluster.at("spec.etcdClusters"), &old.spec.etcd_clusters, options);
        for (key, label) in cluster.at("spec.cloudLabels").entries() {
            common::reserved_cloud_label(key, &label);
        }
    };
    review(new, update_rules).since(|| review(old, update_rules))
}

fn rules(cluster: &Node<'_>) {
    let metadata = cluster.at("metadata");
    let spec = cluster.at("spec");
    version::rules(&spec.at("kubernetesVersion"));
    let cloud = cloud(&metadata, &spec);
    let dns = dns(&spec, cloud);

    let name = metadata.at("name");
    let namespace = metadata.at("namespace");
    name.invalid_if(!is_subdomain(name.required()), SUBDOMAIN_RULE);
    let is_imported = metadata.at("annotations").key("kops.kubernetes.io/management").text() == "imported";
    name.invalid_if(
        !name.text().contains('.') && dns != "None" && !is_imported,
        "must be a fully qualified DNS name, unless the DNS type is None",
    );
    namespace.forbidden_if(
        namespace.is_set() && namespace.text() != name.text().replace('.', "-"),
        "must be empty, or the name with dashes for dots",
    );
    common::labels_and_annotations(&metadata);

    network::rules(&spec, cloud);
    etcd::rules(&spec.at("etcdClusters"));
    common::node_settings(&spec, Machines::Other);
    removed_features(&spec);
    discovery(&spec.at("serviceAccountIssuerDiscovery"));
    spec.at("topology.dns.type").by_version().forbidden_if(
        name.text().ends_with(".k8s.local") && dns != "None",
        "must be None for a .k8s.local name since kOps 1.37, which has no gossip DNS",
    );
    load_balancer::rules(&spec, cloud);
    plug_ins::rules(&spec, cloud);
    components::rules(&spec, cloud);
    addons::rules(&spec, cloud);
    iam::rules(&spec);
    types::rules(cluster, Cluster::FIELDS);
}

fn removed_features(spec: &Node<'_>) {
    const REMOVED: &str = "asks for a feature that kOps has removed";
    let legacy_iam = spec.at("iam.legacy");
    let runtime = spec.at("containerRuntime");
    let uses_legacy_iam = legacy_iam.flag();
    let uses_docker = runtime.text() == "docker";
    for key in ["docker", "nodeAuthorization", "gossipConfig", "dnsControllerGossipConfig"] {
        let setting = spec.at(key);
        setting.forbidden_if(setting.is_set(), REMOVED);
    }
    legacy_iam.forbidden_if(uses_legacy_iam, REMOVED);
    runtime.forbidden_if(uses_docker, REMOVED);
    runtime.one_of(&["containerd"]);
}

fn cloud<'a>(metadata: &Node<'a>, spec: &Node<'a>) -> &'a str {
    let provider = spec.at("cloudProvider");
    let is_metal = metadata.at("labels").key("alpha.kops.k8s.io/cloud").text() == "metal";
    let cloud = provider.one_of(&CLOUDS);
    provider.required_if(cloud.is_empty() && !is_metal, "is required");
    provider.forbidden_if(
        !cloud.is_empty() && is_metal,
        "may not be set beside the label alpha.kops.k8s.io/cloud: metal",
    );
    for (owner, paths) in SETTINGS_OF.into_iter().filter(|(owner, _)| *owner != cloud) {
        for setting in paths.iter().map(|path| spec.at(path)) {
            setting.forbidden_if(setting.is_set(), &format!("is only for {owner}"));
        }
    }
    if is_metal { "metal" } else { cloud }
}

fn dns<'a>(spec: &Node<'a>, cloud: &str) -> &'a str {
    let node = spec.at("topology.dns.type");
    let dns = node.one_of(&["Public", "Private", "None"]);
    node.forbidden_if(
        ["azure", "hetzner", "linode", "metal"].contains(&cloud) && dns != "None",
        &format!("must be None on {cloud}"),
    );
    node.forbidden_if(
        ["digitalocean", "scaleway"].contains(&cloud) && dns == "Private",
        &format!("cannot be Private on {cloud}"),
    );
    dns
}

fn discovery(discovery: &Node<'_>) {
    let store = discovery.at("discoveryStore");
    let (scheme, rest) = store.text().split_once("://").unwrap_or_default();
    let bucket = rest.split('/').next().unwrap_or_default();
    let is_s3 = ["s3", "do", "hos", "scw", "linode"].contains(&scheme) && !bucket.contains('.');
    let is_valid = !bucket.is_empty() && (is_s3 || ["gs", "memfs"].contains(&scheme));
    store.invalid_if(store.is_set() && !is_valid, "must be gs://, or an S3 bucket without dots in its name");
    let service = discovery.at("discoveryService");
    service.forbidden_if(service.is_set() && store.is_set(), "may not be set together with discoveryStore");
    store.required_if(
        discovery.at("enableAWSOIDCProvider").flag() && !store.is_set() && !service.is_set(),
        "or a discoveryService is required with enableAWSOIDCProvider",
    );
}
