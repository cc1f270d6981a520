//! Slows down the repair of an object that another writer keeps changing back.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kkp_core::__private::api::{Backoff, planned_change};
use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::digest::digest;
use kkp_core::ensure::Desired;
use kkp_core::{Outcome, Warning};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::decide::{Actions, CsiSecretStep};
use crate::infra::action::Action;

const FREE_UPDATES: u32 = 3;
/// A missing object is worse than a changed one, and seldom another writer's idea of the right state.
const FREE_CREATIONS: u32 = 30;
const PAUSES: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
/// An object that has needed no repair for this long starts afresh.
const PEACE: Duration = Duration::from_secs(600);
/// The field manager of the SDK's own clients.
const OWN_MANAGER: &str = "kkp-sdk";

/// The recent repairs, by the digest of server and desired object. So new content is never held back, and the
/// Clusters of a shared namespace count together.
#[derive(Default)]
pub(super) struct Disputes(Mutex<HashMap<u64, Repairs>>);

struct Repairs {
    updates: u32,
    creations: u32,
    last: Instant,
    pause: Duration,
}

/// A write that has to wait.
pub(super) struct HeldBack {
    pub(super) warning: Warning,
    pub(super) left: Duration,
}

impl Disputes {
    /// Takes out of the actions each write that has to wait, and counts the others.
    pub(super) fn hold_back(&self, server: &str, actions: &mut Actions, now: Instant) -> Vec<HeldBack> {
        let skipped = || Outcome::Skipped("another writer keeps changing it".into());
        let mut held = Vec::new();
        for action in actions.each_mut() {
            if let Some((desired, stored)) = action.overwrites()
                && let Some(held_back) = self.admit(server, desired, stored, now)
            {
                *action = Action::none(desired.change(skipped()));
                held.push(held_back);
            }
        }
        if let Ok(CsiSecretStep::Publish { desired, stored }) = &actions.csi_secret
            && let Some(held_back) = self.admit("", desired, stored.as_ref(), now)
        {
            actions.csi_secret = Ok(CsiSecretStep::LeaveAlone(skipped()));
            held.push(held_back);
        }
        held
    }

    fn admit(
        &self,
        server: &str,
        desired: &Desired,
        stored: Option<&DynamicObject>,
        now: Instant,
    ) -> Option<HeldBack> {
        let mut all = lock(&self.0);
        if all.len() == all.capacity() {
            all.retain(|_, repairs| now - repairs.last < PEACE);
        }
        let fresh = || Repairs { updates: 0, creations: 0, last: now, pause: Duration::ZERO };
        let repairs = all.entry(digest((server, desired.to_json().to_string()))).or_insert_with(fresh);
        let since = now - repairs.last;
        if since < repairs.pause {
            let message = format!(
                "{desired} keeps being {}, so it is repaired ever more slowly",
                rival(desired, stored)
            );
            return Some(HeldBack {
                warning: Warning::new("Contested", message),
                left: repairs.pause.saturating_sub(since),
            });
        }
        if since >= PEACE {
            *repairs = fresh();
        }
        let (count, free) = match stored {
            Some(_) => (&mut repairs.updates, FREE_UPDATES),
            None => (&mut repairs.creations, FREE_CREATIONS),
        };
        *count = count.saturating_add(1);
        repairs.pause = count.checked_sub(free).map_or(Duration::ZERO, |beyond| PAUSES.delay(beyond));
        repairs.last = now;
        None
    }
}

/// Completes "keeps being …".
fn rival(desired: &Desired, stored: Option<&DynamicObject>) -> String {
    let Some(stored) = stored else { return "deleted".into() };
    let differences = planned_change(desired, Some(stored)).fields;
    let owns_a_difference = |entry: &&ManagedFieldsEntry| {
        entry
            .fields_v1
            .as_ref()
            .is_some_and(|owned| differences.iter().any(|field| owns(&owned.0, &field.path)))
    };
    let last =
        stored.managed_fields().iter().filter(owns_a_difference).max_by_key(|entry| entry.time.clone());
    match last.and_then(|entry| entry.manager.as_deref()) {
        Some(OWN_MANAGER) | None => {
            format!(
                "changed by another datacenter or replica under the field manager {OWN_MANAGER}, or by a writer that only removes fields"
            )
        }
        Some(manager) => format!("changed by the field manager {manager}"),
    }
}

/// Follows the path as far as its first list item or quoted key.
fn owns(owned: &Value, path: &str) -> bool {
    let mut names = path.split('[').next().unwrap_or_default().split('.');
    names.try_fold(owned, |node, name| node.get(format!("f:{name}"))).is_some()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::rbac::v1::Role;
    use serde_json::json;

    use super::*;
    use crate::desired::build::object;

    #[test]
    fn repairs_slow_down_until_there_is_peace_or_new_content() {
        let writers = json!([
            {"manager": "kubermatic", "time": "2026-01-01T00:00:00Z", "fieldsV1": {"f:rules": {}}},
            {"manager": "labeller", "time": "2026-01-02T00:00:00Z", "fieldsV1": {"f:metadata": {}}},
        ]);
        let stored = serde_json::from_value(json!({"metadata": {"managedFields": writers}})).unwrap();
        let disputes = Disputes::default();
        let start = Instant::now();
        for (second, rules, is_held) in [
            (0, 1, false),
            (0, 1, false),
            (0, 1, false),
            (1, 1, true),
            (1, 2, false),
            (2, 1, false),
            (5, 1, true),
            (700, 1, false),
            (700, 1, false),
        ] {
            let desired = object::<Role>(Some("ns"), "csi", json!({"rules": rules}));
            let held = disputes.admit("", &desired, Some(&stored), start + Duration::from_secs(second));
            assert_eq!(held.is_some(), is_held, "{second} {rules}");
            assert!(held.is_none_or(|held| held.warning.message.contains("manager kubermatic")));
        }
    }
}
