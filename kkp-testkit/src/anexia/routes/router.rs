//! Checks a request's token and query, and hands it to the API that its path names.

use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};

use super::reply::{Query, Refusal, Reply, not_found, page};
use super::{ipam, provisioning, vsphere};
use crate::anexia::catalog::{BARE_VLAN, LOCATION, TOKEN, VLAN};
use crate::anexia::world::World;

/// The reply's status and body. `known_reservations` is how many had been made when the request arrived.
pub(crate) fn answer(
    world: &mut World,
    head: &Parts,
    body: &Value,
    known_reservations: usize,
) -> (StatusCode, Value) {
    match route(world, head, body, known_reservations) {
        Ok(reply) => (StatusCode::OK, reply),
        Err(refusal) => (refusal.status, refusal.body()),
    }
}

fn route(world: &mut World, head: &Parts, body: &Value, known_reservations: usize) -> Reply {
    if head.headers.get("authorization").is_none_or(|given| *given != format!("Token {TOKEN}")) {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "authentication failed"));
    }
    let query: Query =
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    if query.values().any(String::is_empty) {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "a query value is empty"));
    }
    let method = head.method.as_str();
    let segments: Vec<_> = head.uri.path().split('/').collect();
    match &segments[..] {
        ["", "api", "vsphere", "v1", "provisioning", path @ ..] => {
            provisioning::answer(world, method, path, &query, body)
        }
        ["", "api", "vsphere", "v1", path @ ..] => vsphere::answer(world, method, path, &query),
        ["", "api", "ipam", "v1", path @ ..] => ipam::answer(world, method, path, body, known_reservations),
        ["", "api", "vlan", "v1", "vlan.json"] => Ok(vlans(&query)),
        ["", "api", "vlan", "v1", "vlan.json", id @ (VLAN | BARE_VLAN)] => Ok(vlan(id)),
        _ => Err(not_found()),
    }
}

fn vlans(query: &Query) -> Value {
    let summary = |id| json!({"identifier": id, "name": "VLAN", "description_customer": null});
    json!({"state": "success", "messages": [], "data": page(vec![summary(VLAN), summary(BARE_VLAN)], query)})
}

fn vlan(id: &str) -> Value {
    json!({
        "identifier": id,
        "name": "VLAN",
        "status": "Active",
        "vm_provisioning": true,
        "locations": [{"identifier": LOCATION, "name": "ANX04"}],
    })
}
