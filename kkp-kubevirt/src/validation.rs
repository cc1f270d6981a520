//! Checks of a Cluster and its datacenter that need no request.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use kkp_core::__private::error::Violations;
use kkp_core::__private::model::check_types;
use kkp_core::__private::syntax::names::{LABEL_RULE, SUBDOMAIN_RULE, is_label, is_subdomain};
use kkp_core::cluster::KubevirtCloudSpec;
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Datacenter, Error, Result};
use kube::ResourceExt;
use serde::Deserialize;

use crate::{layout, policies};

pub(crate) fn cloud_block(cluster: &Cluster) -> Result<&KubevirtCloudSpec> {
    cluster.check_types()?;
    let missing = || Error::invalid(format!("Cluster {} has no spec.cloud.kubevirt", cluster.name_any()));
    cluster.spec.cloud.kubevirt.as_ref().ok_or_else(missing)
}

pub(crate) fn datacenter_block(datacenter: &Datacenter) -> Result<&KubevirtDatacenter> {
    check_types(datacenter, "", "the datacenter")?;
    datacenter.spec.kubevirt.as_ref().ok_or_else(|| Error::invalid("the datacenter has no spec.kubevirt"))
}

pub(crate) fn check(datacenter: &KubevirtDatacenter, cluster: &Cluster) -> Result<()> {
    check_cluster(cluster)?;
    let (mut found, mut names) = (Violations::default(), BTreeSet::new());
    if layout::shared_namespace(datacenter).is_some_and(|name| !is_label(name)) {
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
        } else if policies::is_reserved(datacenter, &policy.name) {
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

fn check_cluster(cluster: &Cluster) -> Result<()> {
    let (mut found, mut names) = (Violations::default(), BTreeSet::new());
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

/// The approximate value of a Kubernetes quantity.
fn bytes(quantity: &str) -> Option<f64> {
    let quantity = quantity.strip_prefix('+').unwrap_or(quantity);
    let (number, suffix) =
        quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len()));
    let power =
        |units: [&str; 6]| units.iter().zip(1..).find_map(|(unit, power)| (*unit == suffix).then_some(power));
    let scale =
        match (power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]), power(["k", "M", "G", "T", "P", "E"]), suffix) {
            (Some(power), ..) => 1024_f64.powi(power),
            (_, Some(power), _) => 1000_f64.powi(power),
            (.., "") => 1.0,
            (.., "m") => 0.001,
            _ => 10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
    Some(number.parse::<f64>().ok()? * scale).filter(|bytes| bytes.is_finite())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::bytes;

    #[test]
    fn quantities_follow_kubernetes() {
        for (text, value) in
            [("1Mi", 1_048_576.0), ("1.5Gi", 1_610_612_736.0), ("2M", 2e6), ("1e7", 1e7), ("12", 12.0)]
        {
            assert_eq!(bytes(text), Some(value), "{text}");
        }
        for text in ["", "Gi", "10GB", "10 Gi", "-1Gi", "1.2.3", "10gi", "1e999"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn no_text_is_a_negative_quantity(text in "[0-9.eEKMGi+é-]{0,8}") {
            prop_assert!(bytes(&text).is_none_or(|bytes| bytes >= 0.0));
        }
    }
}
