//! The rules for the load balancer before the API server.

use std::net::Ipv4Addr;

use super::node::{Node, unique};

const ONLY_ON_AWS: [&str; 7] = [
    "accessLog",
    "additionalSecurityGroups",
    "crossZoneLoadBalancing",
    "idleTimeoutSeconds",
    "securityGroupOverride",
    "sslCertificate",
    "sslPolicy",
];

pub(super) fn rules(spec: &Node<'_>, cloud: &str) {
    spec.at("cloudConfig.nlbSecurityGroupMode").one_of(&["Managed"]);
    spec.at("topology.bastion.loadBalancer.type").by_version().one_of(&["Public", "Internal"]);
    let balancer = spec.at("api.loadBalancer");
    if !balancer.is_set() {
        return;
    }
    balancer.at("type").by_version().one_of(&["Public", "Internal"]);
    if cloud == "aws" {
        class(&balancer, spec);
        security_groups(&balancer);
        subnets(&balancer, spec);
    } else {
        balancer.forbid(&["class"], "is only for aws");
        balancer.by_version().forbid(&ONLY_ON_AWS, "is only for aws");
    }
}

fn class(balancer: &Node<'_>, spec: &Node<'_>) {
    let class = balancer.at("class");
    let is_network = class.one_of(&["Network", "Classic"]) == "Network";
    let has_certificate = balancer.at("sslCertificate").is_set();
    class.forbidden_if(
        !is_network && spec.at("topology.dns.type").text() == "None",
        "must be Network when the DNS type is None",
    );
    class.forbidden_if(!is_network && has_certificate, "must be Network with an sslCertificate");
    class.by_version().forbidden_if(class.text() == "Classic", "cannot be Classic since kOps 1.37");
    let policy = balancer.at("sslPolicy");
    policy.forbidden_if(policy.is_set() && !has_certificate, "needs an sslCertificate");
}

fn security_groups(balancer: &Node<'_>) {
    let groups = balancer.at("additionalSecurityGroups").items();
    for group in &groups {
        group.invalid_if(!group.text().starts_with("sg-"), "must begin with sg-");
    }
    unique(groups.iter().map(Node::by_version), "is listed twice");
}

fn subnets(balancer: &Node<'_>, spec: &Node<'_>) {
    let known: Vec<_> = spec.at("subnets").items().iter().map(|subnet| subnet.at("name").text()).collect();
    let is_network = balancer.at("class").text() == "Network";
    let is_internal = balancer.at("type").text() == "Internal";
    for subnet in balancer.at("subnets").items() {
        let name = subnet.at("name");
        let address = subnet.at("privateIPv4Address");
        let allocation = subnet.at("allocationId");
        name.invalid_if(!known.contains(&name.required()), "must be one of the cluster's subnets");
        if !address.value.is_null() {
            address.invalid_if(address.required().parse::<Ipv4Addr>().is_err(), "must be an IPv4 address");
            address.forbidden_if(
                !is_network || !is_internal,
                "needs an Internal load balancer of class Network",
            );
        }
        if !allocation.value.is_null() {
            allocation.required();
            allocation
                .forbidden_if(!is_network || is_internal, "needs a Public load balancer of class Network");
        }
    }
}
