//! The NetworkPolicies of an infra namespace, and the marks that say whose they are.

use std::net::IpAddr;

use k8s_openapi::api::networking::v1::NetworkPolicy;
use kkp_core::__private::syntax::names::is_label;
use kkp_core::Cluster;
use kkp_core::ensure::Desired;
use kkp_core::seed::KubevirtDatacenter;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::spec::read::{
    EGRESS_ISOLATION_POLICY, IMPORTER_POLICY, INGRESS_ISOLATION_POLICY, has_default_policies,
};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const SDK: &str = "kkp-sdk";
/// Each datacenter that wants a policy has its own annotation, so that those sharing a namespace can
/// come and go without overwriting one another.
const OWNER_PREFIX: &str = "datacenter.kkp-sdk/";

pub(crate) fn resource() -> ApiResource {
    ApiResource::erase::<NetworkPolicy>(&())
}

/// Selects the policies that the SDK wrote.
pub(crate) fn selector() -> String {
    format!("{MANAGED_BY}={SDK}")
}

pub(crate) fn owner_annotation(datacenter: &str) -> String {
    if is_label(datacenter) {
        return format!("{OWNER_PREFIX}{datacenter}");
    }
    let digest =
        Sha256::digest(datacenter).iter().take(8).fold(0_u64, |sum, byte| sum << 8 | u64::from(*byte));
    format!("{OWNER_PREFIX}sha256.{digest:016x}")
}

/// The owner annotations of a policy that the SDK wrote; none for anyone else's.
pub(crate) fn owners(policy: &DynamicObject) -> Vec<&String> {
    if policy.labels().get(MANAGED_BY).is_none_or(|manager| manager != SDK) {
        return Vec::new();
    }
    policy.annotations().keys().filter(|key| key.starts_with(OWNER_PREFIX)).collect()
}

pub(super) fn desired(
    datacenter: &KubevirtDatacenter,
    cluster: &Cluster,
    namespace: &str,
    isolate_ingress: bool,
) -> Vec<Desired> {
    let owner = owner_annotation(&cluster.spec.cloud.dc);
    let policy = |name: &str, spec: Value| {
        let metadata = json!({
            "name": name,
            "namespace": namespace,
            "labels": {MANAGED_BY: SDK},
            "annotations": {&owner: "true"},
        });
        Desired::from_json(resource(), json!({"metadata": metadata, "spec": as_stored(spec)}))
    };
    let mut policies = Vec::new();
    if has_default_policies(datacenter) {
        let egress = egress_isolation(&cluster.status.address.ip, &datacenter.dns_config.nameservers);
        policies.push(policy(EGRESS_ISOLATION_POLICY, egress));
        if isolate_ingress {
            policies.push(policy(INGRESS_ISOLATION_POLICY, ingress_isolation()));
        }
        policies.push(policy(IMPORTER_POLICY, importer_access()));
    }
    for custom in &datacenter.custom_network_policies {
        policies.push(policy(&custom.name, custom.spec.clone()));
    }
    policies
}

fn ingress_isolation() -> Value {
    json!({"policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}]}]})
}

fn importer_access() -> Value {
    let importer = json!({"app": "containerized-data-importer", "cdi.kubevirt.io": "importer"});
    let repository = json!({"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "image-repo"}}});
    json!({"podSelector": {"matchLabels": importer}, "policyTypes": ["Egress"], "egress": [{"to": [repository]}]})
}

fn egress_isolation(api_address: &str, nameservers: &[String]) -> Value {
    let host = |address: &str| {
        let address: IpAddr = address.parse().ok()?;
        Some(
            json!([{"ipBlock": {"cidr": format!("{address}/{}", if address.is_ipv4() { 32 } else { 128 })}}]),
        )
    };
    let private = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];
    let mut rules = vec![
        json!({"to": [{"podSelector": {}}]}),
        json!({"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": private}}]}),
    ];
    // Without an address there is no rule: an empty one would allow everything.
    rules.extend(host(api_address).map(|to| json!({"to": to})));
    let dns = json!([{"protocol": "TCP", "port": 53}, {"protocol": "UDP", "port": 53}]);
    rules.extend(
        nameservers.iter().filter_map(|server| host(server)).map(|to| json!({"to": to, "ports": dns})),
    );
    json!({"policyTypes": ["Egress"], "egress": rules})
}

/// A spec with the API server's defaults and omissions, so that it can equal the stored one.
fn as_stored(mut spec: Value) -> Value {
    drop_empty(&mut spec);
    let Some(fields) = spec.as_object_mut() else { return spec };
    fields.entry("podSelector").or_insert_with(|| json!({}));
    let types = if fields.contains_key("egress") { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) };
    fields.entry("policyTypes").or_insert(types);
    let rules = fields.values_mut().filter_map(Value::as_array_mut).flatten();
    let ports = rules.filter_map(|rule| rule.get_mut("ports")?.as_array_mut()).flatten();
    for port in ports.filter_map(Value::as_object_mut) {
        port.entry("protocol").or_insert_with(|| "TCP".into());
    }
    spec
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => fields.retain(|key, value| {
            drop_empty(value);
            // An empty selector or rule means "all", so only label maps count as empty objects.
            !(value.is_null() || *value == json!([]) || (key == "matchLabels" && *value == json!({})))
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_gets_the_defaults_and_omissions_of_the_server() {
        for (written, stored) in [
            (json!({}), json!({"podSelector": {}, "policyTypes": ["Ingress"]})),
            (
                json!({"podSelector": {"matchLabels": {}}, "egress": []}),
                json!({"podSelector": {}, "policyTypes": ["Ingress"]}),
            ),
            (
                json!({"egress": [{"ports": [{"port": 53}]}]}),
                json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "egress": [{"ports": [{"port": 53, "protocol": "TCP"}]}]}),
            ),
        ] {
            assert_eq!(as_stored(written), stored);
        }
    }
}
