//! The rules for a cluster's address ranges, subnets and network plug-in.

use std::net::IpAddr;

use ipnet::IpNet;
use kkp_core::ViolationKind;

use super::node::{Node, unique};

const PLUG_INS: [&str; 10] =
    ["amazonvpc", "calico", "cilium", "cni", "flannel", "gce", "kindnet", "kopeio", "kubenet", "kuberouter"];
const REMOVED_PLUG_INS: [&str; 6] = ["classic", "external", "weave", "canal", "romana", "lyftvpc"];

/// Unset is accepted.
pub(super) fn cidr(node: &Node<'_>) -> Option<IpNet> {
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
    let network = spec.at("networkCIDR");
    let further = spec.at("additionalNetworkCIDRs");
    network.required_if(
        !network.is_set() && ["aws", "azure"].contains(&cloud),
        &format!("is required on {cloud}"),
    );
    network.forbidden_if(network.is_set() && cloud == "gce", "may not be set on gce");
    further.forbidden_if(!further.items().is_empty() && cloud != "aws", "is only for aws");
    network.forbidden_if(
        network.is_set() && cloud == "digitalocean" && spec.at("networkID").is_set(),
        "may not be set beside networkID on digitalocean",
    );
    for range in further.items() {
        range.required();
    }
    let networks: Vec<_> = [network].iter().chain(&further.items()).filter_map(cidr).collect();

    let node = spec.at("nonMasqueradeCIDR");
    let is_vpc = spec.at("networking.amazonvpc").is_set();
    let non_masquerade = cidr(&node);
    let is_ipv6 = matches!(non_masquerade, Some(IpNet::V6(_)));
    node.required_if(!node.is_set() && cloud != "gce", "is required");
    node.forbidden_if(is_ipv6 && node.text() != "::/0", "must be ::/0 in an IPv6 cluster");
    let shares_network = is_vpc || spec.at("networking.cilium.ipam").text() == "eni";
    node.forbidden_if(
        !shares_network && networks.iter().any(|network| overlap(Some(*network), non_masquerade)),
        "may not overlap the network's CIDRs",
    );
    let pods = pod_range(spec, "podCIDR", non_masquerade);
    pod_range(spec, "kubeControllerManager.clusterCIDR", non_masquerade);

    let services = cidr(&spec.at("serviceClusterIPRange"));
    let server = spec.at("kubeDNS.serverIP");
    let address = server.text().parse::<IpAddr>().ok();
    server.invalid_if(server.is_set() && address.is_none(), "must be an IP address");
    server.forbidden_if(
        services.zip(address).is_some_and(|(range, address)| !range.contains(&address)),
        "must lie within serviceClusterIPRange",
    );
    Ranges { networks, pods: pods.filter(|_| !is_vpc), services, is_ipv6 }
}

/// Checks and returns a range of pod addresses.
fn pod_range(spec: &Node<'_>, path: &str, non_masquerade: Option<IpNet>) -> Option<IpNet> {
    let node = spec.at(path);
    let range = cidr(&node);
    let is_outside = non_masquerade.zip(range).is_some_and(|(outer, range)| !outer.contains(&range));
    node.forbidden_if(is_outside, "must lie within nonMasqueradeCIDR");
    range
}

fn subnets(spec: &Node<'_>, cloud: &str, ranges: &Ranges) {
    let subnets = spec.at("subnets").items();
    spec.at("subnets").required_if(
        subnets.is_empty() && !["digitalocean", "hetzner", "linode"].contains(&cloud),
        "needs at least one subnet",
    );
    for (index, subnet) in subnets.iter().enumerate() {
        let name = subnet.at("name");
        let kind = subnet.at("type");
        let range = subnet.at("cidr");
        let id = subnet.at("id");
        let region = subnet.at("region");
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
        ipv6_and_egress(subnet, cloud);
        cloud_rules(subnet, spec, cloud);
        routes(subnet, cloud);
    }
    let balancer = spec.at("api.loadBalancer.type");
    let has_private = subnets.iter().any(|subnet| subnet.at("type").text() == "Private");
    balancer.forbidden_if(
        balancer.text() == "Internal" && !has_private,
        "cannot be Internal without a Private subnet",
    );
}

fn cloud_rules(subnet: &Node<'_>, spec: &Node<'_>, cloud: &str) {
    let has_range = ["cidr", "ipv6CIDR", "id"].iter().any(|key| subnet.at(key).is_set());
    subnet.at("cidr").warning("SubnetWithoutCIDR").required_if(
        !has_range && ["aws", "azure", "openstack"].contains(&cloud),
        "is missing. `kops create -f` would assign one, and this does not",
    );
    let zone = subnet.at("zone").by_version();
    zone.forbidden_if(
        cloud == "gce" && zone.is_set(),
        "may not be set on gce, where a subnet spans its region",
    );
    let has_external_network = !spec.at("cloudConfig.openstack.router.externalNetwork").value.is_null();
    subnet.at("type").forbidden_if(
        cloud == "openstack" && subnet.at("type").text() == "Public" && !has_external_network,
        "cannot be Public without cloudConfig.openstack.router.externalNetwork",
    );
}

fn routes(subnet: &Node<'_>, cloud: &str) {
    const TARGETS: [&str; 6] = ["pcx-", "i-", "nat-", "tgw-", "igw-", "eigw-"];
    let list = subnet.at("additionalRoutes");
    let routes = list.items();
    if routes.is_empty() {
        return;
    }
    let is_own_private = subnet.at("type").text() == "Private" && !subnet.at("id").is_set();
    list.by_version()
        .forbidden_if(cloud != "aws" || !is_own_private, "needs a Private subnet that kOps makes on aws");
    // Only on AWS does kOps look at the routes themselves.
    for route in routes.iter().filter(|_| cloud == "aws") {
        let target = route.at("target");
        route.at("cidr").required();
        cidr(&route.at("cidr"));
        target.required();
        target.by_version().invalid_if(
            !TARGETS.iter().any(|prefix| target.text().starts_with(prefix)),
            &format!("must begin with one of {}", TARGETS.join(", ")),
        );
    }
    unique(routes.iter().map(|route| route.at("cidr")), "has two routes");
}

fn ipv6_and_egress(subnet: &Node<'_>, cloud: &str) {
    let kind = subnet.at("type");
    let ipv6 = subnet.at("ipv6CIDR");
    let egress = subnet.at("egress");
    for node in [&ipv6, &egress] {
        node.forbidden_if(node.is_set() && cloud != "aws", "is only for aws");
    }
    if ipv6.is_set() && !is_numbered_range(ipv6.text()) {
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

/// Whether it has the form `/64#a`: a prefix length, and which such part of the network's range is meant.
fn is_numbered_range(text: &str) -> bool {
    let Some((length, number)) = text.strip_prefix('/').and_then(|rest| rest.split_once('#')) else {
        return false;
    };
    length.parse::<u8>().is_ok_and(|length| length <= 128) && u64::from_str_radix(number, 16).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numbered_range_is_a_length_and_a_hexadecimal_number() {
        for text in ["/64#a", "/128#0"] {
            assert!(is_numbered_range(text), "{text}");
        }
        for text in ["64#a", "/129#a", "/64", "/64#g"] {
            assert!(!is_numbered_range(text), "{text}");
        }
    }
}
