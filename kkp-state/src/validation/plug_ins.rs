//! The rules for the settings of each network plug-in.

use super::node::Node;

pub(super) fn rules(spec: &Node<'_>, cloud: &str) {
    let networking = spec.at("networking");
    let flannel = networking.at("flannel");
    if flannel.is_set() {
        flannel.at("backend").one_of(&["udp", "vxlan"]);
        flannel.at("backend").by_version().required();
    }
    for (plug_in, its_cloud) in [("amazonvpc", "aws"), ("gce", "gce")] {
        if cloud != its_cloud {
            networking.by_version().forbid(&[plug_in], &format!("is only for {its_cloud}"));
        }
    }
    calico(&networking.at("calico"));
    cilium(&networking.at("cilium"), spec, cloud);
}

fn calico(calico: &Node<'_>) {
    const TUNNELLING: &[&str] = &["Always", "CrossSubnet", "Never"];
    const DETECTION_METHODS: [&str; 5] =
        ["can-reach=", "interface=", "skip-interface=", "cidr=", "kubernetes-internal-ip"];
    calico.at("bpfLogLevel").one_of(&["Off", "Info", "Debug"]);
    let calico = calico.by_version();
    calico.choices(&[
        ("awsSrcDstCheck", &["Enable", "Disable", "DoNothing"]),
        ("bpfExternalServiceMode", &["Tunnel", "DSR"]),
        ("chainInsertMode", &["insert", "append"]),
        ("encapsulationMode", &["ipip", "vxlan", "none"]),
        ("ipipMode", TUNNELLING),
        ("vxlanMode", TUNNELLING),
        ("iptablesBackend", &["Auto", "Legacy", "NFT"]),
        ("nftablesMode", &["Disabled", "Enabled", "Auto"]),
    ]);
    for method in ["ipv4AutoDetectionMethod", "ipv6AutoDetectionMethod"].map(|key| calico.at(key)) {
        let text = method.text();
        let is_known = ["", "first-found", "none"].contains(&text)
            || DETECTION_METHODS.iter().any(|known| text.starts_with(known));
        method.invalid_if(!is_known, "must be first-found, or such as interface=eth.* or can-reach=ADDRESS");
    }
    let replicas = calico.at("typhaReplicas");
    replicas.invalid_if(replicas.number().is_some_and(i64::is_negative), "may not be negative");
}

fn cilium(cilium: &Node<'_>, spec: &Node<'_>, cloud: &str) {
    cilium.choices(&[
        ("bpfLBAlgorithm", &["random", "maglev"]),
        ("encryptionType", &["ipsec", "wireguard"]),
        ("identityAllocationMode", &["crd", "kvstore"]),
        ("ipam", &["hostscope", "kubernetes", "crd", "eni"]),
        ("monitorAggregation", &["low", "medium", "maximum"]),
        ("tunnel", &["vxlan", "geneve", "disabled"]),
    ]);
    if cilium.at("ingress.enabled").flag() {
        cilium.at("ingress.defaultLoadBalancerMode").one_of(&["shared", "dedicated"]);
    }
    let version = cilium.at("version");
    version.invalid_if(version.is_set() && !version.text().starts_with('v'), "must begin with v");
    if !cilium.at("enableEncryption").flag() {
        cilium.forbid(&["encryptionType"], "needs enableEncryption");
    }

    let proxy = spec.at("kubeProxy");
    proxy.at("enabled").forbidden_if(
        cilium.at("enableNodePort").flag() && proxy.is_set() && *proxy.at("enabled").value != false,
        "must be false with Cilium's enableNodePort",
    );
    let managed = cilium.at("etcdManaged");
    let has_own_etcd = spec.at("etcdClusters").items().iter().any(|etcd| etcd.at("name").text() == "cilium");
    managed.required_if(managed.flag() && !has_own_etcd, "needs an etcd cluster named cilium");

    let cilium = cilium.by_version();
    let allocation = cilium.at("identityAllocationMode");
    let hubble = cilium.at("hubble.enabled");
    cilium.at("enablePolicy").one_of(&["default", "always", "never"]);
    cilium
        .at("ipam")
        .forbidden_if(cilium.at("ipam").text() == "eni" && cloud != "aws", "can be eni only on aws");
    allocation.forbidden_if(
        allocation.text() == "kvstore" && !managed.flag(),
        "can be kvstore only with etcdManaged",
    );
    hubble.forbidden_if(hubble.flag() && !spec.at("certManager.enabled").flag(), "needs certManager.enabled");
}
