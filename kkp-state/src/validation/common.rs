//! The rules that clusters and instance groups share.

use kkp_core::__private::syntax::names::{is_label_value, is_subdomain};
use serde_json::Value;

use super::node::Node;

fn is_qualified(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

pub(super) fn labels_and_annotations(metadata: &Node<'_>) {
    const KEY_RULE: &str =
        "must have a key of at most 63 letters, digits and inner -_. after an optional DNS name and slash";
    for (key, label) in metadata.at("labels").entries() {
        label.invalid_if(!is_qualified(key), KEY_RULE);
        label.invalid_if(!is_label_value(label.text()), "must be at most 63 letters, digits and inner -_.");
    }
    let annotations = metadata.at("annotations");
    for (key, annotation) in annotations.entries() {
        annotation.invalid_if(!is_qualified(&key.to_ascii_lowercase()), KEY_RULE);
    }
    let size: usize =
        annotations.entries().iter().map(|(key, annotation)| key.len() + annotation.text().len()).sum();
    annotations.invalid_if(size > 256 << 10, "may have at most 256 KiB");
}

pub(super) fn reserved_cloud_label(key: &str, label: &Node<'_>) {
    let has_prefix = ["kubernetes.io/cluster/", "k8s.io/role/", "kops.k8s.io/"]
        .iter()
        .any(|prefix| key.starts_with(prefix));
    label.forbidden_if(
        has_prefix || key == "Name" || key == "KubernetesCluster",
        "is a tag that kOps sets itself",
    );
}

/// Which machines a spec is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Machines {
    ControlPlane,
    Other,
}

pub(super) fn node_settings(spec: &Node<'_>, machines: Machines) {
    spec.at("updatePolicy").one_of(&["automatic", "external"]);
    for parameter in spec.at("sysctlParameters").items() {
        parameter.invalid_if(!parameter.text().contains('='), "must be name=value");
    }
    for asset in spec.at("fileAssets").items() {
        asset.at("name").required();
        asset.at("content").required();
    }
    for hook in spec.at("hooks").items().iter().filter(|hook| !hook.at("disabled").flag()) {
        hook_rules(hook);
    }
    rolling_update(spec, machines);
}

pub(super) fn hook_rules(hook: &Node<'_>) {
    let container = hook.at("execContainer");
    let has_manifest = !hook.at("manifest").text().is_empty();
    hook.required_if(!container.is_set() && !has_manifest, "needs a manifest or an execContainer");
    if container.is_set() {
        container.at("image").required();
    }
    if hook.at("useRawManifest").flag() {
        hook.required_if(!has_manifest, "needs a manifest with useRawManifest");
        for units in ["before", "requires"].map(|key| hook.at(key).by_version()) {
            units.forbidden_if(!units.items().is_empty(), "may not be set with useRawManifest");
        }
    }
}

fn rolling_update(spec: &Node<'_>, machines: Machines) {
    let max_surge = spec.at("rollingUpdate.maxSurge");
    let max_unavailable = spec.at("rollingUpdate.maxUnavailable");
    let surge = amount(&max_surge);
    let unavailable = amount(&max_unavailable);
    max_surge.forbidden_if(
        machines == Machines::ControlPlane && surge.is_some_and(i64::is_positive),
        "a control plane cannot surge",
    );
    max_surge
        .forbidden_if(surge == Some(0) && unavailable == Some(0), "may not be zero when maxUnavailable is");
}

/// Checks and returns a number of machines, or a percentage of them.
fn amount(node: &Node<'_>) -> Option<i64> {
    let read = |value: &Value| value.as_i64().or_else(|| value.as_str()?.strip_suffix('%')?.parse().ok());
    let amount = node.typed(read, "a number or a percentage");
    node.invalid_if(amount.is_some_and(i64::is_negative), "may not be negative");
    amount
}

/// The resource in `arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE`, or nothing.
pub(super) fn arn_resource(text: &str) -> &str {
    match text.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, _, _, _, resource] => resource,
        _ => "",
    }
}

pub(super) fn warm_pool(pool: &Node<'_>) {
    let min = pool.at("minSize");
    let max = pool.at("maxSize");
    for size in [&min, &max] {
        size.invalid_if(size.number().is_some_and(i64::is_negative), "may not be negative");
    }
    max.invalid_if(max.number().is_some() && max.number() < min.number(), "may not be below minSize");
}
