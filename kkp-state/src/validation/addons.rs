//! The rules for the add-ons that kOps manages, and for what they need of one another.

use super::common;
use super::node::Node;

pub(super) fn rules(spec: &Node<'_>, cloud: &str) {
    dependencies(spec);
    common::warm_pool(&spec.at("warmPool"));

    let expander = spec.at("clusterAutoscaler.expander");
    let is_by_price =
        expander.one_of(&["least-waste", "random", "most-pods", "price", "priority"]) == "price";
    expander.by_version().forbidden_if(is_by_price && cloud != "gce", "can be price only on gce");

    let dns = spec.at("externalDns");
    let provider = dns.at("provider");
    let namespace = dns.at("watchNamespace");
    if !dns.at("disable").flag() {
        provider.one_of(&["dns-controller", "external-dns", "none"]);
    }
    provider.by_version().forbidden_if(
        provider.text() == "external-dns" && spec.at("topology.dns.type").text() == "None",
        "cannot be external-dns when the DNS type is None",
    );
    namespace.forbidden_if(
        namespace.is_set() && namespace.text() != "kube-system",
        "must be kube-system, or empty for all",
    );

    assets(&spec.at("assets"));
}

fn dependencies(spec: &Node<'_>) {
    let has_cert_manager = spec.at("certManager.enabled").flag();
    for name in ["awsLoadBalancerController", "podIdentityWebhook", "snapshotController"] {
        let enabled = spec.at(name).at("enabled");
        enabled.forbidden_if(enabled.flag() && !has_cert_manager, "needs certManager.enabled");
    }
    let metrics = spec.at("metricsServer.enabled");
    metrics.forbidden_if(
        metrics.flag() && !spec.at("metricsServer.insecure").flag() && !has_cert_manager,
        "needs certManager.enabled, or insecure",
    );
    let karpenter = spec.at("karpenter.enabled").by_version();
    karpenter.forbidden_if(
        karpenter.flag() && !spec.at("iam.useServiceAccountExternalPermissions").flag(),
        "needs iam.useServiceAccountExternalPermissions",
    );
}

fn assets(assets: &Node<'_>) {
    let repository = assets.at("fileRepository");
    let (scheme, host) = repository.text().split_once("://").unwrap_or_default();
    if repository.is_set() {
        repository.invalid_if(host.is_empty(), "must be a URL");
        let is_known =
            ["http", "https", "gs", "s3", "azureblob"].contains(&scheme.to_ascii_lowercase().as_str());
        repository.by_version().invalid_if(!is_known, "must be an http, https, gs, s3 or azureblob URL");
    }
    if assets.at("containerRegistry").is_set() {
        assets.by_version().forbid(&["containerProxy"], "may not be set beside containerRegistry");
    }
}
