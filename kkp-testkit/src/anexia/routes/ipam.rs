//! The address management API: reserving, reading and deleting addresses.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::reply::{Query, Refusal, Reply, not_found, page, require};
use crate::anexia::catalog::{BARE_VLAN, LOCATION, PREFIX_V4, PREFIX_V6, VLAN};
use crate::anexia::world::{IpFamily, World};

pub(super) fn answer(
    world: &mut World,
    method: &str,
    path: &[&str],
    body: &Value,
    known_reservations: usize,
) -> Reply {
    match (method, path) {
        ("POST", ["address", "reserve", "ip", "count.json"]) => reserve(world, body, known_reservations),
        (_, ["address.json", id]) => address(world, method, id),
        _ => Err(not_found()),
    }
}

fn reserve(world: &mut World, body: &Value, known_reservations: usize) -> Reply {
    let vlan = &body["vlan_identifier"];
    let prefix = &body["prefix_identifier"];
    let count = body["count"].as_u64().unwrap_or_default();
    require(&[
        ("location_identifier", body["location_identifier"] == LOCATION),
        ("vlan_identifier", vlan == VLAN || vlan == BARE_VLAN),
        ("prefix_identifier", prefix.is_null() || prefix == PREFIX_V4 || prefix == PREFIX_V6),
        ("count", count > 0),
    ])?;
    let family = if prefix == PREFIX_V6 || body["ip_version"] == 6 { IpFamily::V6 } else { IpFamily::V4 };
    let prefix = if family == IpFamily::V6 { PREFIX_V6 } else { PREFIX_V4 };
    let period = Duration::from_secs(body["reservation_period"].as_u64().unwrap_or(1800));
    let mut reserved = Vec::new();
    if vlan == VLAN {
        for ip in world.free(family, known_reservations).take(count.try_into().unwrap_or(usize::MAX)) {
            let id = world.reserve(ip, period);
            reserved.push(json!({"identifier": id, "text": ip, "prefix": prefix}));
        }
    }
    Ok(page(reserved, &Query::from([("limit".into(), "100".into())])))
}

fn address(world: &mut World, method: &str, id: &str) -> Reply {
    let held = world.addresses.get(id).ok_or_else(not_found)?;
    let status = if world.live_vms().any(|vm| vm.shown.addresses.contains(&held.ip)) {
        "Active"
    } else if Instant::now() < held.lapses {
        "In progress"
    } else {
        "Inactive"
    };
    match method {
        "GET" => {
            Ok(json!({"identifier": id, "name": held.ip, "status": status, "vlan": VLAN, "rdns_name": null}))
        }
        "DELETE" if status == "Inactive" => {
            world.addresses.remove(id);
            Ok(json!(true))
        }
        _ => Err(Refusal::new(StatusCode::BAD_REQUEST, "the address is reserved or in use")),
    }
}
