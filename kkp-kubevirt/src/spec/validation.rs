//! Checks of a Cluster and its datacenter that need no request.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use kkp_core::__private::error::Violations;
use kkp_core::__private::syntax::names::{LABEL_RULE, SUBDOMAIN_RULE, is_label, is_subdomain};
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, ErrorKind, Result};
use kube::ResourceExt;
use serde::Deserialize;

use super::quantity::bytes;
use super::read::{cloud_block, is_default_policy, shared_namespace};

pub(crate) fn check(datacenter: &KubevirtDatacenter, cluster: &Cluster) -> Result<()> {
    check_cluster(cluster)?;
    let mut found = Violations::default();
    let mut names = BTreeSet::new();
    if shared_namespace(datacenter).is_some_and(|name| !is_label(name)) {
        found.invalid("spec.kubevirt.namespacedMode.name", LABEL_RULE);
    }
    for (index, server) in datacenter.dns_config.nameservers.iter().enumerate() {
        if server.parse::<IpAddr>().is_err() {
            found.invalid(format!("spec.kubevirt.dnsConfig.nameservers[{index}]"), "must be an IP address");
        }
    }
    for (index, policy) in datacenter.custom_network_policies.iter().enumerate() {
        let path = |field| format!("spec.kubevirt.customNetworkPolicies[{index}].{field}");
        if !is_subdomain(&policy.name) {
            found.invalid(path("name"), SUBDOMAIN_RULE);
        } else if is_default_policy(datacenter, &policy.name) {
            found.forbidden(path("name"), format!("{} is the name of a default policy", policy.name));
        } else if !names.insert(&policy.name) {
            found.duplicate(path("name"), format!("{} is listed twice", policy.name));
        }
        if let Err(error) = NetworkPolicySpec::deserialize(&policy.spec) {
            found.invalid(path("spec"), format!("must be a NetworkPolicy spec: {error}"));
        }
    }
    found.finish(format_args!("datacenter {}", cluster.spec.cloud.dc))
}

/// Reports a faulty kubeconfig beside the faults of the spec, if there are both.
pub(crate) fn together(cluster: &Cluster, spec: Result<()>, kubeconfig: Result<()>) -> Result<()> {
    match (spec, kubeconfig) {
        (Err(spec), Err(kubeconfig))
            if kubeconfig.kind() == ErrorKind::Invalid
                && kubeconfig.violations().is_empty()
                && !spec.violations().is_empty() =>
        {
            let mut found = Violations(spec.violations().to_vec());
            found.invalid("spec.cloud.kubevirt", format!("{kubeconfig:#}"));
            found.finish(format_args!("Cluster {}", cluster.name_any()))
        }
        (spec, kubeconfig) => spec.and(kubeconfig),
    }
}

fn check_cluster(cluster: &Cluster) -> Result<()> {
    let mut found = Violations::default();
    let mut names = BTreeSet::new();
    for (index, volume) in cloud_block(cluster)?.pre_allocated_data_volumes.iter().enumerate() {
        let path = |field| format!("spec.cloud.kubevirt.preAllocatedDataVolumes[{index}].{field}");
        for (field, name) in [("name", &volume.name), ("storageClass", &volume.storage_class)] {
            if found.require(path(field), !name.is_empty()) && !is_subdomain(name) {
                found.invalid(path(field), SUBDOMAIN_RULE);
            }
        }
        if !names.insert(&volume.name) {
            found.duplicate(path("name"), format!("{} is listed twice", volume.name));
        }
        if !is_image_url(&volume.url) {
            found.invalid(path("url"), "must be an http, https or gs URL");
        }
        if !bytes(&volume.size).is_some_and(|bytes| bytes >= 1024.0 * 1024.0) {
            found.invalid(path("size"), "must be a quantity of at least 1Mi, such as 10Gi");
        }
    }
    let status = &cluster.status;
    if !status.namespace_name.is_empty() && !is_label(&status.namespace_name) {
        found.invalid("status.namespaceName", LABEL_RULE);
    }
    if !status.address.ip.is_empty() && status.address.ip.parse::<IpAddr>().is_err() {
        found.invalid("status.address.ip", "must be an IP address");
    }
    found.finish(format_args!("Cluster {}", cluster.name_any()))
}

fn is_image_url(url: &str) -> bool {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_known = ["http", "https", "gs"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
    is_known
        && !host.is_empty()
        && !host.contains(' ')
        && !url.ends_with(' ')
        && !url.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::is_image_url;

    #[test]
    fn an_image_url_has_a_known_scheme_and_a_host() {
        for (url, is_valid) in [
            ("https://a/b.img", true),
            ("GS://bucket/b", true),
            ("ftp://a/b", false),
            ("https:///b", false),
            ("https://a b/c", false),
            ("https://a/b\n", false),
        ] {
            assert_eq!(is_image_url(url), is_valid, "{url}");
        }
    }
}
