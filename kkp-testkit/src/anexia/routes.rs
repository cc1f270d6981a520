//! The Engine's endpoints.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};

use super::AnexiaSimulator as Sim;
use super::world::{Fate, Vm, World};

type Query = HashMap<String, String>;
type Reply = Result<Value, (StatusCode, Value)>;

const TEMPLATES: [(&str, &str); 3] = [
    ("f1a7ca20-0000-4000-8000-000000000010", "b10"),
    (Sim::TEMPLATE, "b9"),
    ("f1a7ca20-0000-4000-8000-000000000099", "beta"),
];

/// `error.code` disagrees with the status on purpose: clients must not go by it.
fn refusal(status: StatusCode, message: &str, validation: &Value) -> (StatusCode, Value) {
    (
        status,
        json!({"error": {"code": 0, "message": message, "validation": validation}, "debug": {"source": "simulator"}}),
    )
}

fn not_found() -> (StatusCode, Value) {
    refusal(StatusCode::NOT_FOUND, "not found", &Value::Null)
}

fn require(checks: &[(&str, bool)]) -> Result<(), (StatusCode, Value)> {
    let faults: Value = checks
        .iter()
        .filter(|(_, holds)| !holds)
        .map(|(field, _)| (*field, "is missing or invalid"))
        .collect();
    if faults == json!({}) {
        Ok(())
    } else {
        Err(refusal(StatusCode::UNPROCESSABLE_ENTITY, "validation failed", &faults))
    }
}

pub(super) fn answer(
    world: &mut World,
    head: &Parts,
    body: &Value,
    known_reservations: usize,
) -> (StatusCode, Value) {
    if head.headers.get("authorization").is_none_or(|given| *given != format!("Token {}", Sim::TOKEN)) {
        return refusal(StatusCode::UNAUTHORIZED, "authentication failed", &Value::Null);
    }
    let query: Query =
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    if query.values().any(String::is_empty) {
        return refusal(StatusCode::BAD_REQUEST, "a query value is empty", &Value::Null);
    }
    let reply = match &head.uri.path().split('/').collect::<Vec<_>>()[..] {
        ["", "api", "vsphere", "v1", "provisioning", path @ ..] => {
            provisioning(world, head.method.as_str(), path, &query, body)
        }
        ["", "api", "vsphere", "v1", path @ ..] => vsphere(world, head.method.as_str(), path, &query),
        ["", "api", "ipam", "v1", path @ ..] => {
            ipam(world, head.method.as_str(), path, body, known_reservations)
        }
        ["", "api", "vlan", "v1", "vlan.json"] => {
            let vlans = [Sim::VLAN, Sim::BARE_VLAN]
                .map(|id| json!({"identifier": id, "name": "VLAN", "description_customer": null}));
            Ok(json!({"state": "success", "messages": [], "data": page(vlans.into(), &query)}))
        }
        ["", "api", "vlan", "v1", "vlan.json", id @ (Sim::VLAN | Sim::BARE_VLAN)] => {
            Ok(json!({"identifier": id, "name": "VLAN",
            "status": "Active", "vm_provisioning": true, "locations": [{"identifier": Sim::LOCATION, "name": "ANX04"}]}))
        }
        _ => Err(not_found()),
    };
    reply.map_or_else(|refused| refused, |reply| (StatusCode::OK, reply))
}

fn page(items: Vec<Value>, query: &Query) -> Value {
    let number =
        |key: &str, default: usize| query.get(key).and_then(|text| text.parse().ok()).unwrap_or(default);
    let (page, limit, total) = (number("page", 1).max(1), number("limit", 10).clamp(1, 100), items.len());
    let data: Vec<_> = items.into_iter().skip((page - 1).saturating_mul(limit)).take(limit).collect();
    json!({"page": page, "total_pages": total.div_ceil(limit), "total_items": total, "limit": limit, "data": data})
}

fn provisioning(world: &mut World, method: &str, path: &[&str], query: &Query, body: &Value) -> Reply {
    match (method, path) {
        ("GET", ["location.json"]) => {
            let site = json!({"id": Sim::LOCATION, "code": "ANX04", "name": "Vienna", "country": "AT", "country_name": null, "lat": "48.2", "lon": null});
            Ok(page(query.get("location_code").is_none_or(|code| code == "ANX04").then_some(site).into_iter().collect(), query))
        }
        ("GET", ["disk_type.json", Sim::LOCATION]) => Ok(json!([{"id": "ENT2", "storage_type": "SSD", "bandwidth": 300, "iops": 900, "latency": null}])),
        ("GET", ["templates.json", Sim::LOCATION, "templates"]) => {
            Ok(TEMPLATES.map(|(id, build)| json!({"id": id, "name": Sim::TEMPLATE_NAME, "bit": "64", "build": build, "param": {}})).into())
        }
        ("GET", ["ips.json", Sim::LOCATION, Sim::VLAN]) => {
            let free = world.free(false, usize::MAX).take(250).map(|ip| json!({"identifier": null, "text": ip, "prefix": Sim::PREFIX_V4}));
            Ok(page(free.collect(), query))
        }
        ("POST", ["vm.json", Sim::LOCATION, "templates", template]) if TEMPLATES.iter().any(|(id, _)| id == template) => {
            let text = |key: &str| body[key].as_str().unwrap_or_default();
            let mut nics = body["network"].as_array().into_iter().flatten();
            require(&["cpus", "memory_mb", "disk_gb"].map(|key| (key, body[key].as_u64().is_some_and(|size| size > 0))))?;
            require(&[
                ("hostname", !text("hostname").is_empty()),
                ("ssh", !text("ssh").is_empty() || !text("password").is_empty()),
                ("script", BASE64_STANDARD.decode(text("script")).is_ok()),
                ("network", nics.all(|nic| nic["vlan"] == Sim::VLAN || nic["vlan"] == Sim::BARE_VLAN)),
            ])?;
            if !["", "STD", "ENT", "HPC", "LOC"].contains(&text("disk_type").trim_end_matches(char::is_numeric)) {
                return Ok(json!({"identifier": null, "progress": 0, "queued": false, "errors": ["unknown disk type"]}));
            }
            Ok(json!({"identifier": world.provision(template, body), "progress": 0, "queued": true, "errors": []}))
        }
        ("DELETE", ["vm.json", vm]) => {
            let task = world.deprovision(vm, query.get("delayed").is_some_and(|delayed| delayed == "true")).ok_or_else(not_found)?;
            Ok(json!({"identifier": task, "delete_will_be_executed_at": "2026-01-05 10:00:00"}))
        }
        ("GET", ["progress.json", id]) => {
            let task = world.tasks.get(*id).ok_or_else(not_found)?;
            let (status, progress, vm, errors) = match task.fate {
                _ if Instant::now() < task.ends => ("2", 40, None, vec![]),
                Fate::Succeeds => ("1", 100, Some(&task.vm), vec!["a host was busy, and the step was retried"]),
                Fate::Fails => ("-1", 60, None, vec!["no host has room"]),
                Fate::FailsLeavingVm => ("-1", 100, Some(&task.vm), vec![]),
            };
            Ok(json!({"identifier": id, "queued": false, "progress": progress, "status": status, "vm_identifier": vm, "errors": errors}))
        }
        _ => Err(not_found()),
    }
}

fn vsphere(world: &mut World, method: &str, path: &[&str], query: &Query) -> Reply {
    match (method, path) {
        ("GET", ["info.json", vm, "info"]) => Ok(info(world.readable_vm(vm).ok_or_else(not_found)?)),
        ("GET", ["search", "by_name.json"]) => {
            let pattern = query.get("name").map_or("", String::as_str).as_bytes();
            let hits = world
                .live_vms()
                .filter(|vm| vm.searchable <= Instant::now() && like(pattern, vm.shown.name.as_bytes()));
            let item = |vm: &Vm| json!({"identifier": vm.shown.id, "name": vm.shown.name, "location_code": "ANX04", "ip_v4_primary": "", "ip_v6_primary": null, "tags": "a,b"});
            Ok(page(hits.map(item).collect(), query))
        }
        (_, ["powercontrol.json", id, action @ ..]) => {
            let vm = world.readable_vm(id).ok_or_else(not_found)?;
            match (method, action) {
                ("GET", ["info"]) => {
                    return Ok(if is_on(vm) {
                        "VM_POWER_STATE_POWERED_ON"
                    } else {
                        "VM_POWER_STATE_POWERED_OFF"
                    }
                    .into());
                }
                ("PUT", ["on" | "reboot" | "hard_reboot"]) => vm.powered = true,
                ("PUT", ["shutdown" | "hard_shutdown"]) => vm.powered = false,
                ("GET", ["tasks", "power", "info"]) => {}
                _ => return Err(not_found()),
            }
            Ok(
                json!({"identifier": id, "task_id": "power", "progress": if method == "GET" { 100 } else { 0 }, "error": ""}),
            )
        }
        _ => Err(not_found()),
    }
}

fn ipam(world: &mut World, method: &str, path: &[&str], body: &Value, known: usize) -> Reply {
    if let ("POST", ["address", "reserve", "ip", "count.json"]) = (method, path) {
        let (prefix, count) = (&body["prefix_identifier"], body["count"].as_u64().unwrap_or_default());
        require(&[
            ("location_identifier", body["location_identifier"] == Sim::LOCATION),
            (
                "vlan_identifier",
                body["vlan_identifier"] == Sim::VLAN || body["vlan_identifier"] == Sim::BARE_VLAN,
            ),
            ("prefix_identifier", prefix.is_null() || prefix == Sim::PREFIX_V4 || prefix == Sim::PREFIX_V6),
            ("count", count > 0),
        ])?;
        let (is_v6, period) = (
            prefix == Sim::PREFIX_V6 || body["ip_version"] == 6,
            body["reservation_period"].as_u64().unwrap_or(1800),
        );
        let free = world.free(is_v6, known).zip(0..count).filter(|_| body["vlan_identifier"] == Sim::VLAN);
        let prefix = if is_v6 { Sim::PREFIX_V6 } else { Sim::PREFIX_V4 };
        let reserved = free.map(|(ip, _)| json!({"identifier": world.reserve(ip, Duration::from_secs(period)), "text": ip, "prefix": prefix}));
        return Ok(page(reserved.collect(), &Query::from([("limit".into(), "100".into())])));
    }
    let ["address.json", id] = path else { return Err(not_found()) };
    let held = world.addresses.get(*id).ok_or_else(not_found)?;
    let in_use = world.live_vms().any(|vm| vm.shown.addresses.contains(&held.ip));
    match (
        method,
        if in_use {
            "Active"
        } else if Instant::now() < held.lapses {
            "In progress"
        } else {
            "Inactive"
        },
    ) {
        ("GET", status) => Ok(
            json!({"identifier": id, "name": held.ip, "status": status, "vlan": Sim::VLAN, "rdns_name": null}),
        ),
        ("DELETE", "Inactive") => Ok(json!(world.addresses.remove(*id).is_some())),
        _ => Err(refusal(StatusCode::BAD_REQUEST, "the address is reserved or in use", &Value::Null)),
    }
}

fn is_on(vm: &Vm) -> bool {
    vm.powered && vm.built <= Instant::now()
}

fn info(vm: &Vm) -> Value {
    let (request, is_built) = (&vm.shown.request, vm.built <= Instant::now());
    let nic = |nic: &Value| {
        let shown = nic["ips"].as_array().into_iter().flatten().filter(|_| vm.addressed <= Instant::now());
        let (v6, v4): (Vec<_>, Vec<_>) = shown.partition(|ip| ip.as_str().is_some_and(|ip| ip.contains(':')));
        json!({"id": 4000, "nic": 5, "vlan": nic["vlan"], "ips_v4": v4, "ips_v6": v6, "mac_address": "02:00:00:00:00:01"})
    };
    let nics: Vec<_> =
        request["network"].as_array().into_iter().flatten().filter(|_| is_built).map(nic).collect();
    let disk = json!({"disk_id": 2000, "disk_gb": request["disk_gb"].as_f64().map(|size| size - 0.5), "disk_type": request["disk_type"], "latence": 30});
    json!({"identifier": vm.shown.id, "name": vm.shown.name, "custom_name": null, "status": if is_on(vm) { "poweredOn" } else { "poweredOff" },
        "ram": request["memory_mb"], "cpu": request["cpus"], "template_id": null, "guest_os": null, "cpu_clock_rate": null,
        "location_identifier": Sim::LOCATION, "location_code": "ANX04", "disk_info": Vec::from_iter(is_built.then_some(disk)), "network": nics})
}

/// SQL's `LIKE`.
fn like(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'%', rest @ ..], _) => (0..=text.len()).any(|skipped| like(rest, &text[skipped..])),
        ([wanted, rest @ ..], [found, text @ ..]) => (*wanted == b'_' || wanted == found) && like(rest, text),
        _ => pattern.is_empty() && text.is_empty(),
    }
}
