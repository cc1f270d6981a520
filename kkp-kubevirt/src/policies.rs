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

use crate::layout::shared_namespace;

const EGRESS_ISOLATION: &str = "cluster-isolation";
const INGRESS_ISOLATION: &str = "cluster-isolation-ingress";
const IMPORTER: &str = "allow-kubevirt-importer";
const DEFAULTS: [&str; 3] = [EGRESS_ISOLATION, INGRESS_ISOLATION, IMPORTER];

const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kkp-sdk");
/// Each datacenter that wants a policy has its own annotation, so that those sharing a namespace can
/// come and go without overwriting one another.
const OWNER_PREFIX: &str = "datacenter.kkp-sdk/";

pub(crate) fn resource() -> ApiResource {
    ApiResource::erase::<NetworkPolicy>(&())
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
    let ours = policy.labels().get(MANAGED_BY.0).is_some_and(|manager| manager == MANAGED_BY.1);
    policy.annotations().keys().filter(|key| ours && key.starts_with(OWNER_PREFIX)).collect()
}

fn has_defaults(datacenter: &KubevirtDatacenter) -> bool {
    shared_namespace(datacenter).is_none() && datacenter.enable_default_network_policies != Some(false)
}

/// With the defaults switched off, a custom policy may take the name of one.
pub(crate) fn is_reserved(datacenter: &KubevirtDatacenter, name: &str) -> bool {
    has_defaults(datacenter) && DEFAULTS.contains(&name)
}

pub(crate) fn desired(
    datacenter: &KubevirtDatacenter,
    cluster: &Cluster,
    namespace: &str,
    isolate_ingress: bool,
) -> Vec<Desired> {
    let mut specs = Vec::new();
    if has_defaults(datacenter) {
        specs.push((
            EGRESS_ISOLATION,
            egress_isolation(&cluster.status.address.ip, &datacenter.dns_config.nameservers),
        ));
        if isolate_ingress {
            specs.push((
                INGRESS_ISOLATION,
                json!({"policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}]}]}),
            ));
        }
        let importer = json!({"app": "containerized-data-importer", "cdi.kubevirt.io": "importer"});
        let repository =
            json!({"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "image-repo"}}});
        let spec = json!({"podSelector": {"matchLabels": importer}, "policyTypes": ["Egress"], "egress": [{"to": [repository]}]});
        specs.push((IMPORTER, spec));
    }
    specs.extend(
        datacenter.custom_network_policies.iter().map(|policy| (policy.name.as_str(), policy.spec.clone())),
    );
    let owner = owner_annotation(&cluster.spec.cloud.dc);
    let policy = |(name, spec)| {
        let (labels, annotations) = (json!({MANAGED_BY.0: MANAGED_BY.1}), json!({&owner: "true"}));
        let metadata =
            json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
        Desired::from_json(resource(), json!({"metadata": metadata, "spec": as_stored(spec)}))
    };
    specs.into_iter().map(policy).collect()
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
