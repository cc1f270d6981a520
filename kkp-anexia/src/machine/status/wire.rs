//! `status.providerStatus` as JSON: read in all three generations, written in the current one.
//!
//! One value of the wrong type makes the Go controller discard the whole status and build a second VM,
//! and it drops keys that it does not know. So what the SDK adds is text in a condition of its own.

use jiff::Timestamp;
use kkp_core::__private::model::to_json;
use kkp_core::k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::attempt::Attempt;
use super::record::{Binding, Phase, Record, Reservation};
use crate::engine::{AddressId, TaskId, VmId, drop_nulls};

const PROVISIONED: &str = "Provisioned";
const UNSETTLED: &str = "UnsettledAttempts";
const GO_ZERO_TIME: Timestamp = Timestamp::constant(-62_135_596_800, 0);

/// Each phase, with the status and the reason of the condition `Provisioned`.
const PHASES: [(Phase, &str, &str); 4] = [
    (Phase::Initialising, "Unknown", "Initialising"),
    (Phase::Provisioning, "False", "Provisioning"),
    (Phase::Failed, "False", "ProvisioningError"),
    (Phase::Provisioned, "True", "Provisioned"),
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "instanceID")]
    vm: VmId,
    #[serde(rename = "provisioningID")]
    task: TaskId,
    #[serde(rename = "deprovisioningID")]
    deletion: TaskId,
    #[serde(rename = "ipAllocationID", skip_serializing_if = "AddressId::is_empty")]
    allocation: AddressId,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<Condition>,
    #[serde(rename = "networkStatus", skip_serializing_if = "Vec::is_empty")]
    networks: Vec<Network>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Time>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Network {
    addresses: Vec<Address>,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct Address {
    #[serde(rename = "reservedIP")]
    ip: String,
    #[serde(rename = "ipState")]
    state: String,
    #[serde(rename = "ipProvisioningExpires")]
    expires: Timestamp,
}

impl Default for Address {
    fn default() -> Self {
        Self { ip: String::new(), state: String::new(), expires: GO_ZERO_TIME }
    }
}

impl Address {
    fn read(&self) -> Result<Option<Reservation>, String> {
        if self.ip.is_empty() {
            return Ok(None);
        }
        let ip = self.ip.parse().map_err(|_| format!("reservedIP: {:?} is not an IP address", self.ip))?;
        let binding = match self.state.as_str() {
            "Unbound" => Binding::Unbound,
            "Bound" => Binding::Bound,
            _ => Binding::Unknown,
        };
        Ok(Some(Reservation { ip, binding, expires: self.expires }))
    }

    fn of(slot: Option<&Reservation>) -> Self {
        let Some(held) = slot else { return Self::default() };
        let state = match held.binding {
            Binding::Unbound => "Unbound",
            Binding::Bound => "Bound",
            Binding::Unknown => "",
        };
        Self { ip: held.ip.to_string(), state: state.into(), expires: held.expires }
    }
}

/// The record in a stored status. The error says what is unreadable.
pub(crate) fn read(stored: &Value, now: Timestamp) -> Result<Record, String> {
    let status = Status::parse(stored)?;
    let provisioned = status.condition(PROVISIONED);
    let mut record = Record {
        vm: status.vm.clone(),
        task: status.task.clone(),
        deletion: status.deletion.clone(),
        allocation: status.allocation.clone(),
        networks: status.reservations()?,
        phase: provisioned.and_then(phase_of),
        phase_since: provisioned
            .and_then(|condition| condition.last_transition_time.as_ref())
            .map(|time| time.0),
        ..Record::default()
    };
    if let Some(unsettled) = status.condition(UNSETTLED) {
        record.attempts = serde_json::from_str(&unsettled.message)
            .map_err(|error| format!("the condition {UNSETTLED}: {error}"))?;
    }
    if provisioned.is_some_and(|condition| condition.reason == "Provisioning")
        && let Some(attempt) = unclear_call_by_go(&record, now)
    {
        record.attempts.push(attempt);
        record.has_inferred_attempt = true;
    }
    Ok(record)
}

/// The stored status with the record laid over it. What the record does not cover stays as it is.
pub(super) fn write(stored: &Value, record: &Record, now: Timestamp) -> Result<Value, String> {
    let mut status = Status::parse(stored)?;
    if !record.task.is_empty() && record.task != status.task {
        status.date_new_task(now);
    }
    status.vm.clone_from(&record.vm);
    status.task.clone_from(&record.task);
    status.deletion.clone_from(&record.deletion);
    status.allocation.clone_from(&record.allocation);
    if status.reservations()? != record.networks {
        let network = |slots: &Vec<Option<Reservation>>| Network {
            addresses: slots.iter().map(|slot| Address::of(slot.as_ref())).collect(),
        };
        status.networks = record.networks.iter().map(network).collect();
    }
    if let Some((phase, message)) = &record.phase
        && let Some((_, truth, reason)) = PHASES.iter().find(|(known, ..)| known == phase)
    {
        status.set_condition(PROVISIONED, truth, reason, message, now);
    }
    if record.attempts.is_empty() {
        status.conditions.retain(|condition| condition.kind != UNSETTLED);
    } else {
        status.set_condition(UNSETTLED, "True", "VMMayExist", &to_json(&record.attempts).to_string(), now);
    }
    Ok(to_json(&status))
}

fn phase_of(condition: &Condition) -> Option<(Phase, String)> {
    let (phase, ..) = PHASES
        .iter()
        .find(|(_, status, reason)| *status == condition.status && *reason == condition.reason)?;
    Some((*phase, condition.message.clone()))
}

/// After a provision call that failed, and that may have worked, the Go controller saves the phase
/// `Provisioning` with unbound addresses and no task.
fn unclear_call_by_go(record: &Record, now: Timestamp) -> Option<Attempt> {
    let reservations = || record.networks.iter().flatten().flatten();
    let unbound = reservations().filter(|held| held.binding == Binding::Unbound).map(|held| held.ip);
    let unrecorded: Vec<_> =
        unbound.filter(|ip| !record.attempts.iter().any(|attempt| attempt.has_address(*ip))).collect();
    if !record.vm.is_empty() || !record.task.is_empty() || unrecorded.is_empty() {
        return None;
    }
    // It repeats the call until the reservation lapses, and does not note when it last did.
    let lapse = reservations().map(|held| held.expires).max().filter(|lapse| *lapse != GO_ZERO_TIME);
    Some(Attempt::new(lapse.map_or(now, |lapse| lapse.min(now)), unrecorded))
}

impl Status {
    fn parse(stored: &Value) -> Result<Self, String> {
        if stored.is_null() {
            return Ok(Self::default());
        }
        let stored = drop_nulls(stored.clone());
        let fields = stored.as_object().ok_or("it is not an object")?;
        let mut status = Self::deserialize(&stored).map_err(|error| {
            let fails_alone =
                |key: &&String| Self::deserialize(Value::from_iter([(*key, fields[*key].clone())])).is_err();
            format!("{}: {error}", fields.keys().find(fails_alone).map_or("", String::as_str))
        })?;
        status.upgrade_single_reservation()?;
        Ok(status)
    }

    /// Older controllers kept their one reservation at the top level.
    fn upgrade_single_reservation(&mut self) -> Result<(), String> {
        let mut fields = Map::new();
        for key in ["reservedIP", "ipState", "ipProvisioningExpires"] {
            fields.extend(self.other.remove_entry(key));
        }
        let single = Address::deserialize(Value::Object(fields))
            .map_err(|error| format!("its reservation: {error}"))?;
        if self.networks.is_empty() && !single.ip.is_empty() {
            self.networks = vec![Network { addresses: vec![single] }];
        }
        Ok(())
    }

    fn reservations(&self) -> Result<Vec<Vec<Option<Reservation>>>, String> {
        self.networks.iter().map(|network| network.addresses.iter().map(Address::read).collect()).collect()
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Nothing else tells how long a task has run, and the condition may be as old as an earlier order.
    fn date_new_task(&mut self, now: Timestamp) {
        for condition in self.conditions.iter_mut().filter(|condition| condition.kind == PROVISIONED) {
            condition.last_transition_time = Some(Time(now));
        }
    }

    fn set_condition(&mut self, kind: &str, status: &str, reason: &str, message: &str, now: Timestamp) {
        if self.condition(kind).is_none() {
            self.conditions.push(Condition { kind: kind.into(), ..Condition::default() });
        }
        for condition in self.conditions.iter_mut().filter(|condition| condition.kind == kind) {
            if condition.status != status {
                condition.last_transition_time = Some(Time(now));
            }
            condition.status = status.into();
            condition.reason = reason.into();
            condition.message = message.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

    #[test]
    fn a_status_of_the_first_release_is_written_back_as_it_was() {
        let attempts = r#"[{"addresses":[{"ip":"10.0.0.1","vlan":"v"}],"at":"2026-01-01T00:00:00Z","failed":true,"id":"01","task":"t","vm":"m"}]"#;
        let condition = |kind, status, reason, message| json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 2});
        let address = json!({"reservedIP": "2001:DB8::1", "ipState": "Bound", "ipProvisioningExpires": "2026-01-01T00:30:00Z"});
        let mut stored = json!({
            "instanceID": "vm", "provisioningID": "task", "deprovisioningID": "", "newer": 1,
            "networkStatus": [{"addresses": [address]}],
            "conditions": [condition(PROVISIONED, "True", "Provisioned", ""), condition(UNSETTLED, "True", "VMMayExist", attempts)],
        });
        let record = read(&stored, NOW).unwrap();
        let mut written = write(&stored, &record, NOW).unwrap();
        for status in [&mut stored, &mut written] {
            let message = &mut status["conditions"][1]["message"];
            *message = serde_json::from_str(message.as_str().unwrap()).unwrap();
        }
        assert_eq!(written, stored);
    }

    #[test]
    fn only_a_new_task_renews_the_time_of_an_unchanged_phase() {
        let early = Timestamp::constant(500, 0);
        let condition = json!({"type": PROVISIONED, "status": "False", "reason": "Provisioning", "lastTransitionTime": early});
        for (old_task, new_task, expected) in [("", "a", NOW), ("a", "a", early), ("a", "", early)] {
            let stored = json!({"provisioningID": old_task, "conditions": [condition]});
            let record = Record { task: new_task.into(), ..read(&stored, NOW).unwrap() };
            let written = write(&stored, &record, NOW).unwrap();
            assert_eq!(read(&written, NOW).unwrap().phase_since, Some(expected), "{old_task} {new_task}");
        }
    }

    #[test]
    fn an_unclear_call_by_go_is_inferred_and_dated() {
        let early = Timestamp::constant(500, 0);
        for (task, state, expires, inferred_at) in [
            ("", "Unbound", early, Some(early)),
            ("", "Unbound", Timestamp::constant(2_000_000, 0), Some(NOW)),
            ("", "Unbound", GO_ZERO_TIME, Some(NOW)),
            ("", "Bound", early, None),
            ("task", "Unbound", early, None),
        ] {
            let stored = json!({
                "provisioningID": task, "reservedIP": "10.0.0.1", "ipState": state, "ipProvisioningExpires": expires,
                "conditions": [{"type": PROVISIONED, "status": "False", "reason": "Provisioning"}],
            });
            assert_eq!(
                read(&stored, NOW).unwrap().attempts.first().map(|attempt| attempt.at),
                inferred_at,
                "{stored}"
            );
        }
    }
}
