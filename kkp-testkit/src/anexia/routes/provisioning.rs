//! The provisioning API: what can be ordered, orders, deletions and their tasks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::reply::{Query, Reply, not_found, page, require};
use crate::anexia::catalog::{BARE_VLAN, LOCATION, PREFIX_V4, TEMPLATE_NAME, TEMPLATES, VLAN};
use crate::anexia::world::{Fate, IpFamily, World};

pub(super) fn answer(world: &mut World, method: &str, path: &[&str], query: &Query, body: &Value) -> Reply {
    match (method, path) {
        ("GET", ["location.json"]) => Ok(locations(query)),
        ("GET", ["disk_type.json", LOCATION]) => Ok(disk_types(query)),
        ("GET", ["templates.json", LOCATION, "templates"]) => Ok(templates()),
        ("GET", ["ips.json", LOCATION, VLAN]) => Ok(free_addresses(world, query)),
        ("POST", ["vm.json", LOCATION, "templates", template]) => provision(world, template, body),
        ("DELETE", ["vm.json", vm]) => deprovision(world, vm, query),
        ("GET", ["progress.json", task]) => progress(world, task),
        _ => Err(not_found()),
    }
}

fn locations(query: &Query) -> Value {
    let site = json!({
        "id": LOCATION,
        "code": "ANX04",
        "name": "Vienna",
        "country": "AT",
        "country_name": null,
        "lat": "48.2",
        "lon": null,
    });
    let is_wanted = query.get("location_code").is_none_or(|code| code == "ANX04");
    page(if is_wanted { vec![site] } else { Vec::new() }, query)
}

/// A page of them, as a bare list.
fn disk_types(query: &Query) -> Value {
    let kind = |id| json!({"id": id, "storage_type": "SSD", "bandwidth": 300, "iops": 900, "latency": null});
    page(vec![kind("ENT2")], query)["data"].take()
}

fn templates() -> Value {
    let template =
        |(id, build)| json!({"id": id, "name": TEMPLATE_NAME, "bit": "64", "build": build, "param": {}});
    TEMPLATES.map(template).into()
}

fn free_addresses(world: &World, query: &Query) -> Value {
    let free = world.free(IpFamily::V4, usize::MAX).take(250);
    page(free.map(|ip| json!({"identifier": null, "text": ip, "prefix": PREFIX_V4})).collect(), query)
}

fn provision(world: &mut World, template: &str, body: &Value) -> Reply {
    if !TEMPLATES.iter().any(|(id, _)| *id == template) {
        return Err(not_found());
    }
    let text = |key: &str| body[key].as_str().unwrap_or_default();
    let is_positive = |key: &str| body[key].as_u64().is_some_and(|size| size > 0);
    let mut nics = body["network"].as_array().into_iter().flatten();
    require(&["cpus", "memory_mb", "disk_gb"].map(|key| (key, is_positive(key))))?;
    require(&[
        ("hostname", !text("hostname").is_empty()),
        ("ssh", !text("ssh").is_empty() || !text("password").is_empty()),
        ("script", BASE64_STANDARD.decode(text("script")).is_ok()),
        ("network", nics.all(|nic| nic["vlan"] == VLAN || nic["vlan"] == BARE_VLAN)),
    ])?;
    let disk_class = text("disk_type").trim_end_matches(char::is_numeric);
    if !["", "STD", "ENT", "HPC", "LOC"].contains(&disk_class) {
        let errors = ["unknown disk type"];
        return Ok(json!({"identifier": null, "progress": 0, "queued": false, "errors": errors}));
    }
    let task = world.provision(template, body);
    Ok(json!({"identifier": task, "progress": 0, "queued": true, "errors": []}))
}

fn deprovision(world: &mut World, vm: &str, query: &Query) -> Reply {
    let is_delayed = query.get("delayed").is_some_and(|delayed| delayed == "true");
    let task = world.deprovision(vm, is_delayed).ok_or_else(not_found)?;
    Ok(json!({"identifier": task, "delete_will_be_executed_at": "2026-01-05 10:00:00"}))
}

/// The status is `"2"` while the task runs, `"1"` after success and `"-1"` after failure.
fn progress(world: &World, id: &str) -> Reply {
    let task = world.tasks.get(id).ok_or_else(not_found)?;
    let reading = |status: &str, per_cent: u32, vm: Option<&str>, errors: &[&str]| {
        json!({
            "identifier": id,
            "queued": false,
            "progress": per_cent,
            "status": status,
            "vm_identifier": vm,
            "errors": errors,
        })
    };
    if Instant::now() < task.ends {
        return Ok(reading("2", 40, None, &[]));
    }
    Ok(match task.fate {
        Fate::Succeeds => reading("1", 100, Some(&task.vm), &["a host was busy, and the step was retried"]),
        Fate::Fails => reading("-1", 60, None, &["no host has room"]),
        Fate::FailsLeavingVm => reading("-1", 100, Some(&task.vm), &[]),
    })
}
