//! The vSphere API: reading VMs, searching for them and switching their power.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::reply::{Query, Reply, not_found, page};
use crate::anexia::catalog::LOCATION;
use crate::anexia::world::{Vm, World};

pub(super) fn answer(world: &mut World, method: &str, path: &[&str], query: &Query) -> Reply {
    match (method, path) {
        ("GET", ["info.json", id, "info"]) => Ok(info(world.readable_vm(id).ok_or_else(not_found)?)),
        ("GET", ["search", "by_name.json"]) => Ok(search(world, query)),
        (_, ["powercontrol.json", id, action @ ..]) => {
            power(world.readable_vm(id).ok_or_else(not_found)?, method, action)
        }
        _ => Err(not_found()),
    }
}

fn search(world: &World, query: &Query) -> Value {
    let pattern = query.get("name").map_or("", String::as_str).as_bytes();
    let is_hit = |vm: &&Vm| vm.searchable <= Instant::now() && like(pattern, vm.shown.name.as_bytes());
    page(world.live_vms().filter(is_hit).map(summary).collect(), query)
}

fn summary(vm: &Vm) -> Value {
    json!({
        "identifier": vm.shown.id,
        "name": vm.shown.name,
        "location_code": "ANX04",
        "ip_v4_primary": "",
        "ip_v6_primary": null,
        "tags": "a,b",
    })
}

fn power(vm: &mut Vm, method: &str, action: &[&str]) -> Reply {
    let id = &vm.shown.id;
    let task =
        |per_cent: u32| json!({"identifier": id, "task_id": "power", "progress": per_cent, "error": ""});
    match (method, action) {
        ("GET", ["info"]) if vm.is_on() => Ok("VM_POWER_STATE_POWERED_ON".into()),
        ("GET", ["info"]) => Ok("VM_POWER_STATE_POWERED_OFF".into()),
        ("GET", ["tasks", "power", "info"]) => Ok(task(100)),
        ("PUT", ["on" | "reboot" | "hard_reboot"]) => {
            vm.powered = true;
            Ok(task(0))
        }
        ("PUT", ["shutdown" | "hard_shutdown"]) => {
            vm.powered = false;
            Ok(task(0))
        }
        _ => Err(not_found()),
    }
}

fn info(vm: &Vm) -> Value {
    let request = &vm.shown.request;
    let mut disks = Vec::new();
    let mut nics = Vec::new();
    if vm.built <= Instant::now() {
        disks.push(json!({
            "disk_id": 2000,
            "disk_gb": request["disk_gb"].as_f64().map(|size| size - 0.5),
            "disk_type": request["disk_type"],
            "latence": 30,
        }));
        nics.extend(request["network"].as_array().into_iter().flatten().map(|nic| nic_info(vm, nic)));
    }
    json!({
        "identifier": vm.shown.id,
        "name": vm.shown.name,
        "custom_name": null,
        "status": if vm.is_on() { "poweredOn" } else { "poweredOff" },
        "ram": request["memory_mb"],
        "cpu": request["cpus"],
        "template_id": null,
        "guest_os": null,
        "cpu_clock_rate": null,
        "location_identifier": LOCATION,
        "location_code": "ANX04",
        "disk_info": disks,
        "network": nics,
    })
}

fn nic_info(vm: &Vm, ordered: &Value) -> Value {
    let shown = if vm.addressed <= Instant::now() { ordered["ips"].as_array() } else { None };
    let is_v6 = |ip: &&Value| ip.as_str().is_some_and(|ip| ip.contains(':'));
    let (v6, v4): (Vec<_>, Vec<_>) = shown.into_iter().flatten().partition(is_v6);
    json!({
        "id": 4000,
        "nic": 5,
        "vlan": ordered["vlan"],
        "ips_v4": v4,
        "ips_v6": v6,
        "mac_address": "02:00:00:00:00:01",
    })
}

/// SQL's `LIKE`: `%` is any text, and `_` any one byte.
fn like(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'%', rest @ ..], _) => (0..=text.len()).any(|skipped| like(rest, &text[skipped..])),
        ([wanted, rest @ ..], [found, text @ ..]) => (*wanted == b'_' || wanted == found) && like(rest, text),
        _ => pattern.is_empty() && text.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_cover_the_whole_name() {
        for (pattern, name, expected) in [
            ("%-worker", "123456-worker", true),
            ("%-worker", "123456-worker-2", false),
            ("worker", "123456-worker", false),
            ("a_c", "abc", true),
            ("a_c", "ac", false),
            ("%", "", true),
        ] {
            assert_eq!(like(pattern.as_bytes(), name.as_bytes()), expected, "{pattern} on {name}");
        }
    }
}
