//! The rules for Kubernetes' own components, and for containerd.

use std::net::IpAddr;

use ipnet::IpNet;

use super::node::Node;

const LOG_FORMATS: &[&str] = &["text", "json"];
const REMOVED: &str = "is a flag that Kubernetes or kOps has removed";

const REMOVED_KUBELET_FLAGS: [&str; 10] = [
    "apiServers",
    "bootstrapKubeconfig",
    "configureCbr0",
    "enableCadvisorJsonEndpoints",
    "experimentalAllowedUnsafeSysctls",
    "networkPluginMTU",
    "networkPluginName",
    "nonMasqueradeCIDR",
    "podInfraContainerImage",
    "requireKubeconfig",
];

pub(super) fn rules(spec: &Node<'_>, cloud: &str) {
    api_server(&spec.at("kubeAPIServer"), spec);
    kubelet(&spec.at("kubelet"));
    kubelet(&spec.at("masterKubelet"));
    proxy(&spec.at("kubeProxy"));
    dns(&spec.at("kubeDNS"));
    containerd(&spec.at("containerd"));

    let spec = spec.by_version();
    spec.forbid(
        &["kubeScheduler.usePolicyConfigMap", "kubeControllerManager.experimentalClusterSigningDuration"],
        REMOVED,
    );
    spec.choices(&[
        ("kubeScheduler.logFormat", LOG_FORMATS),
        ("kubeControllerManager.logFormat", LOG_FORMATS),
    ]);
    for component in ["kubelet", "masterKubelet", "kubeAPIServer", "kubeControllerManager"] {
        spec.at(component).at("cloudProvider").one_of(&["external", cloud]);
    }
}

fn api_server(server: &Node<'_>, spec: &Node<'_>) {
    server.at("logFormat").one_of(LOG_FORMATS);
    for claim in server.at("oidcRequiredClaim").items() {
        claim.invalid_if(!claim.text().contains('='), "must be key=value, or kOps crashes on reading it");
    }
    if !server.at("auditPolicyFile").is_set() {
        server.forbid(&["auditWebhookConfigFile"], "needs an auditPolicyFile");
    }
    let certificate = server.at("proxyClientCertFile");
    let key = server.at("proxyClientKeyFile");
    certificate
        .required_if(key.is_set() && certificate.value.is_null(), "is required with proxyClientKeyFile");
    key.required_if(certificate.is_set() && key.value.is_null(), "is required with proxyClientCertFile");

    let services = server.at("serviceClusterIPRange");
    services.forbidden_if(
        services.is_set() && services.text() != spec.at("serviceClusterIPRange").text(),
        "must equal spec.serviceClusterIPRange",
    );
    let ports = server.at("serviceNodePortRange");
    let is_range = ports.text().trim().splitn(2, ['-', '+']).all(|port| port.parse::<u16>().is_ok());
    ports.invalid_if(ports.is_set() && !is_range, "must be a range of ports, such as 30000-32767");

    let server = server.by_version();
    let bootstrap = server.at("enableBootstrapTokenAuth");
    let insecure_port = server.at("insecurePort");
    bootstrap.forbidden_if(bootstrap.flag(), REMOVED);
    insecure_port.forbidden_if(insecure_port.number().is_some_and(|port| port != 0), REMOVED);
    server.forbid(&["admissionControl"], REMOVED);
    let modes = server.at("authorizationMode");
    let is_known =
        |mode| ["", "ABAC", "Webhook", "Node", "RBAC", "AlwaysAllow", "AlwaysDeny"].contains(&mode);
    modes.invalid_if(
        !modes.text().split(',').all(is_known),
        "must list authorization modes, such as Node,RBAC",
    );
}

pub(super) fn kubelet(kubelet: &Node<'_>) {
    kubelet.choices(&[
        ("logFormat", LOG_FORMATS),
        ("topologyManagerPolicy", &["none", "best-effort", "restricted", "single-numa-node"]),
    ]);
    let kubelet = kubelet.by_version();
    kubelet.at("memorySwapBehavior").one_of(&["LimitedSwap", "UnlimitedSwap"]);
    kubelet.forbid(&REMOVED_KUBELET_FLAGS, REMOVED);
    let critical = kubelet.at("shutdownGracePeriodCriticalPods");
    critical.forbidden_if(
        critical.is_set() && !kubelet.at("shutdownGracePeriod").is_set(),
        "needs a shutdownGracePeriod",
    );
}

fn proxy(proxy: &Node<'_>) {
    for range in proxy.at("ipvsExcludeCidrs").items() {
        range.invalid_if(range.text().parse::<IpNet>().is_err(), "must be a CIDR, such as 10.0.0.0/16");
    }
    let server = proxy.at("master");
    let is_url =
        server.text().split_once("://").is_some_and(|(scheme, host)| !scheme.is_empty() && !host.is_empty());
    server.invalid_if(server.is_set() && !is_url, "must be the URL of an API server");
    proxy.at("proxyMode").by_version().one_of(&["iptables", "ipvs", "nftables"]);
}

fn dns(dns: &Node<'_>) {
    let mut servers = dns.at("upstreamNameservers").items();
    for (_, of_domain) in dns.at("stubDomains").entries() {
        servers.extend(of_domain.items());
    }
    for server in servers {
        server.invalid_if(server.text().parse::<IpAddr>().is_err(), "must be an IP address");
    }
    let dns = dns.by_version();
    let local = dns.at("nodeLocalDNS.localIP");
    dns.at("provider").one_of(&["CoreDNS", "KubeDNS"]);
    local.invalid_if(local.is_set() && local.text().parse::<IpAddr>().is_err(), "must be an IP address");
}

fn containerd(containerd: &Node<'_>) {
    for (url, hash) in [("urlAmd64", "hashAmd64"), ("urlArm64", "hashArm64")] {
        let url = containerd.at("packages").at(url);
        let hash = containerd.at("packages").at(hash);
        url.required_if(url.value.is_null() && hash.is_set(), "is required with its hash");
        hash.required_if(hash.value.is_null() && url.is_set(), "is required with its URL");
    }
    let version = containerd.at("version");
    let core = version.text().trim().trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    let numbers: Option<Vec<u32>> = core.split('.').map(|number| number.parse().ok()).collect();
    version.invalid_if(version.is_set() && numbers.is_none(), "must be a version, such as 2.1.4");
    version.by_version().invalid_if(
        numbers.is_some_and(|numbers| numbers[..] < [2, 1][..]),
        "is older than 2.1, which kOps 1.37 needs",
    );

    let containerd = containerd.by_version();
    let nri = containerd.at("nri.enabled");
    containerd.forbid(&["gvisor"], "belongs on an instance group");
    nri.required_if(nri.flag() && !version.is_set(), "needs containerd.version, or kOps 1.37 crashes");
}
