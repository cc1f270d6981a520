//! The rules for a cluster's address ranges, subnets and network plug-in.

use std::net::IpAddr;

use ipnet::IpNet;
use kkp_core::ViolationKind;

use super::node::Node;

const PLUG_INS: [&str; 10] =
    ["amazonvpc", "calico", "cilium", "cni", "flannel", "gce", "kindnet", "kopeio", "kubenet", "kuberouter"];
const REMOVED_PLUG_INS: [&str; 6] = ["classic", "external", "weave", "canal", "romana", "lyftvpc"];

/// Unset is accepted.
fn cidr(node: &Node<'_>) -> Option<IpNet> {
    // The standard parser refuses leading zeros, as Go does.
    let net = node.text().split_once('/').and_then(|(address, length)| {
        IpNet::new(address.parse().ok()?, length.parse().ok().filter(|_| !length.starts_with('+'))?).ok()
    });
    node.invalid_if(node.is_set() && net.is_none(), "must be a CIDR, such as 10.0.0.0/16");
    let net = net?;
    node.invalid_if(net != net.trunc(), &format!("has host bits set; did you mean {}?", net.trunc()));
    Some(net.trunc())
}

fn overlap(a: Option<IpNet>, b: Option<IpNet>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a.contains(&b) || b.contains(&a))
}

/// The ranges that subnets are checked against.
struct Ranges {
    networks: Vec<IpNet>,
    pods: Option<IpNet>,
    services: Option<IpNet>,
    is_ipv6: bool,
}

pub(super) fn rules(spec: &Node<'_>, cloud: &str) {
    for source in ["sshAccess", "kubernetesApiAccess", "nodePortAccess"]
        .into_iter()
        .flat_map(|key| spec.at(key).items())
    {
        if source.required().starts_with("pl-") {
            source.invalid_if(cloud != "aws", "is a prefix list, which only AWS has");
        } else {
            cidr(&source);
        }
    }
    let networking = spec.at("networking");
    for (index, plug_in) in PLUG_INS.iter().map(|name| networking.at(name)).filter(Node::is_set).enumerate() {
        plug_in.forbidden_if(index > 0, "is one network plug-in too many");
    }
    for name in REMOVED_PLUG_INS {
        let kind = if name == "classic" { ViolationKind::Invalid } else { ViolationKind::Forbidden };
        networking.at(name).report_if(networking.at(name).is_set(), kind, "is no longer supported");
    }
    subnets(spec, cloud, &ranges(spec, cloud));
}

fn ranges(spec: &Node<'_>, cloud: &str) -> Ranges {
    let (network, further) = (spec.at("networkCIDR"), spec.at("additionalNetworkCIDRs"));
    network.required_if(
        !network.is_set() && ["aws", "azure"].contains(&cloud),
        &format!("is required on {cloud}"),
    );
    network.forbidden_if(network.is_set() && cloud == "gce", "may not be set on gce");
    further.forbidden_if(!further.items().is_empty() && cloud != "aws", "is only for aws");
    let networks: Vec<_> = [network].iter().chain(&further.items()).filter_map(cidr).collect();

    let (node, is_vpc) = (spec.at("nonMasqueradeCIDR"), spec.at("networking.amazonvpc").is_set());
    let inner = cidr(&node);
    let is_ipv6 = matches!(inner, Some(IpNet::V6(_)));
    node.required_if(!node.is_set() && cloud != "gce", "is required");
    node.forbidden_if(is_ipv6 && node.text() != "::/0", "must be ::/0 in an IPv6 cluster");
    let shares_network = is_vpc || spec.at("networking.cilium.ipam").text() == "eni";
    node.forbidden_if(
        !shares_network && networks.iter().any(|network| overlap(Some(*network), inner)),
        "may not overlap the network's CIDRs",
    );
    let [pods, _] = ["podCIDR", "kubeControllerManager.clusterCIDR"].map(|path| {
        let range = cidr(&spec.at(path));
        spec.at(path).forbidden_if(
            inner.zip(range).is_some_and(|(inner, range)| !inner.contains(&range)),
            "must lie within nonMasqueradeCIDR",
        );
        range
    });

    let (services, server) = (cidr(&spec.at("serviceClusterIPRange")), spec.at("kubeDNS.serverIP"));
    let address = server.text().parse::<IpAddr>().ok();
    server.invalid_if(server.is_set() && address.is_none(), "must be an IP address");
    server.forbidden_if(
        services.zip(address).is_some_and(|(range, address)| !range.contains(&address)),
        "must lie within serviceClusterIPRange",
    );
    Ranges { networks, pods: pods.filter(|_| !is_vpc), services, is_ipv6 }
}

fn subnets(spec: &Node<'_>, cloud: &str, ranges: &Ranges) {
    let subnets = spec.at("subnets").items();
    spec.at("subnets").required_if(
        subnets.is_empty() && !["digitalocean", "hetzner", "linode"].contains(&cloud),
        "needs at least one subnet",
    );
    for (index, subnet) in subnets.iter().enumerate() {
        let [name, kind, range, id, region, ipv6, egress] =
            ["name", "type", "cidr", "id", "region", "ipv6CIDR", "egress"].map(|key| subnet.at(key));
        name.required();
        name.report_if(
            subnets[..index].iter().any(|earlier| earlier.at("name").text() == name.text()),
            ViolationKind::Duplicate,
            "is used twice",
        );
        kind.required();
        kind.forbidden_if(
            kind.one_of(&["Public", "Private", "Utility", "DualStack"]) == "DualStack" && !ranges.is_ipv6,
            "needs an IPv6 cluster",
        );
        if let Some(net) = cidr(&range) {
            range.forbidden_if(
                !ranges.networks.is_empty() && !ranges.networks.iter().any(|network| network.contains(&net)),
                "must lie within a network CIDR",
            );
            range.forbidden_if(overlap(Some(net), ranges.pods), "may not overlap podCIDR");
            range.forbidden_if(overlap(Some(net), ranges.services), "may not overlap serviceClusterIPRange");
        }
        id.forbidden_if(id.is_set() != subnets[0].at("id").is_set(), "must be set on all subnets or on none");
        if ["azure", "digitalocean", "gce", "linode"].contains(&cloud) {
            region.forbidden_if(
                region.required() != subnets[0].at("region").text() && subnets[0].at("region").is_set(),
                "must be the same on all subnets",
            );
        }
        for node in [&ipv6, &egress] {
            node.forbidden_if(node.is_set() && cloud != "aws", "is only for aws");
        }
        let is_numbered = |(length, number): (&str, &str)| {
            length.parse::<u8>().is_ok_and(|length| length <= 128) && u64::from_str_radix(number, 16).is_ok()
        };
        if ipv6.is_set()
            && !ipv6.text().strip_prefix('/').and_then(|rest| rest.split_once('#')).is_some_and(is_numbered)
        {
            ipv6.invalid_if(
                matches!(cidr(&ipv6), Some(IpNet::V4(_))),
                "must be an IPv6 CIDR, or of the form /64#a",
            );
        }
        if egress.is_set() && egress.text() != "External" {
            let is_gateway =
                ["nat-", "eipalloc-", "i-", "tgw-"].iter().any(|prefix| egress.text().starts_with(prefix));
            egress.invalid_if(!is_gateway, "must be External, or begin with nat-, eipalloc-, i- or tgw-");
            let can_route =
                ["Private", "DualStack"].contains(&kind.text()) || (kind.text() == "Public" && ipv6.is_set());
            egress.forbidden_if(!can_route, "needs a private, dual-stack or IPv6 public subnet");
        }
    }
    let (balancer, has_private) = (
        spec.at("api.loadBalancer.type"),
        subnets.iter().any(|subnet| subnet.at("type").text() == "Private"),
    );
    balancer.forbidden_if(
        balancer.text() == "Internal" && !has_private,
        "cannot be Internal without a Private subnet",
    );
}
