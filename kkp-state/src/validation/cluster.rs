//! The rules for a cluster as a whole: its name, version, cloud and DNS.

use kkp_core::__private::syntax::names::{SUBDOMAIN_RULE, is_subdomain};
use kkp_core::Result;

use super::common::Machines;
use super::node::{Node, check};
use super::update_options::UpdateOptions;
use super::{common, etcd, network};
use crate::model::Cluster;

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
        check(self, rules)
    }

    /// Checks the rules for a new cluster, and those for changing `old` into this one.
    pub fn validate_update(&self, old: &Self, options: &UpdateOptions) -> Result<()> {
        check(self, |cluster| {
            rules(cluster);
            etcd::update_rules(&cluster.at("spec.etcdClusters"), &old.spec.etcd_clusters, options);
            for (key, label) in cluster.at("spec.cloudLabels").entries() {
                common::reserved_cloud_label(key, &label);
            }
        })
    }
}

fn rules(cluster: &Node<'_>) {
    let metadata = cluster.at("metadata");
    let spec = cluster.at("spec");
    let version = spec.at("kubernetesVersion");
    version.invalid_if(
        !is_kubernetes_version(version.required()),
        "must be a version such as 1.35.0, or a URL with one",
    );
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
}

fn is_kubernetes_version(text: &str) -> bool {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let version = text.trim().strip_prefix('v').unwrap_or(text.trim());
    let (core, suffix) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    let parts: Vec<_> = core.split('.').collect();
    let has_tag = parts.len() == 3
        && suffix.len() > 1
        && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+.".contains(c));
    let in_url = text
        .split("/v1.")
        .skip(1)
        .any(|rest| rest.split_once('.').is_some_and(|(minor, _)| is_number(minor)));
    in_url || (parts.len() <= 3 && parts.iter().all(|part| is_number(part)) && (suffix.is_empty() || has_tag))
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

/// kOps 1.37 also demands `None` for a `.k8s.local` name. That is left out, so that such clusters stay editable.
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubernetes_version_is_numbers_or_a_url_with_them() {
        for text in ["1.35.0", "v1.35", "1.35.0-rc.1", "https://example.com/v1.35.0/"] {
            assert!(is_kubernetes_version(text), "{text}");
        }
        for text in ["latest", "1.35.0.1", "1.35-rc.1", "1.35.0-", "1..0"] {
            assert!(!is_kubernetes_version(text), "{text}");
        }
    }
}
