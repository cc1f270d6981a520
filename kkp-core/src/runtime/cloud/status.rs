//! The cloud controller's part of a Cluster's status. It is written only when it would differ.

use std::collections::HashMap;
use std::sync::Mutex;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};

use crate::api::conflict::{ConflictRetries, retry_on_conflict};
use crate::api::updater::{ClusterUpdater, KubeUpdater};
use crate::error::{Result, found};
use crate::model::cluster::Cluster;
use crate::sync::lock;
use crate::syntax::digest::digest;
use crate::syntax::size::clipped_note;

const UP: &str = "HealthStatusUp";
const CONDITION: &str = "CloudControllerReconciledSuccessfully";

#[derive(Hash)]
pub(super) enum Verdict {
    Up { was_periodic: bool },
    Waiting(String),
    Failed(String),
}

pub(super) fn has_been_up(cluster: &Cluster) -> bool {
    cluster.status.last_provider_reconciliation.is_some()
        || cluster.status.extended_health.cloud_provider_infrastructure == UP
}

pub(super) struct StatusWriter {
    client: Client,
    /// For each Cluster that is waiting or failing, a digest of what was last written about it.
    complaints: Mutex<HashMap<String, u64>>,
}

impl StatusWriter {
    pub(super) fn new(client: Client) -> Self {
        Self { client, complaints: Mutex::default() }
    }

    /// KKP's controller owns the same condition, and overwrites it whenever the Cluster changes. So a
    /// complaint is written once: repeating it at each retry would be a fight without end.
    pub(super) async fn write(&self, cluster: Cluster, verdict: &Verdict) -> Result<()> {
        let name = cluster.name_any();
        let complaint = digest((cluster.uid(), verdict));
        if lock(&self.complaints).get(&name) == Some(&complaint) {
            return Ok(());
        }
        self.forget(&name);
        found(patch(&self.client, &cluster, verdict).await)?;
        if !matches!(verdict, Verdict::Up { .. }) {
            lock(&self.complaints).insert(name, complaint);
        }
        Ok(())
    }

    /// Leaves an earlier complaint, which says more than that the next pass is late.
    pub(super) async fn write_unless_complained(&self, cluster: Cluster, verdict: &Verdict) -> Result<()> {
        if lock(&self.complaints).contains_key(&cluster.name_any()) {
            return Ok(());
        }
        self.write(cluster, verdict).await
    }

    pub(super) fn forget(&self, cluster: &str) {
        lock(&self.complaints).remove(cluster);
    }
}

async fn patch(client: &Client, cluster: &Cluster, verdict: &Verdict) -> Result<()> {
    let updater: &ClusterUpdater = &KubeUpdater::new(client.clone());
    let mut callers_view = Some(cluster.clone());
    retry_on_conflict!(ConflictRetries::at_most(5), async {
        let before = match callers_view.take() {
            Some(cluster) => cluster,
            None => updater.refresh(cluster).await?,
        };
        let after = with_verdict(before.clone(), verdict, Timestamp::now());
        updater.save_status(&before, &after).await.map(drop)
    })
}

fn with_verdict(mut cluster: Cluster, verdict: &Verdict, now: Timestamp) -> Cluster {
    let now = Some(Time(now));
    let (status, reason, message) = match verdict {
        Verdict::Up { .. } => ("True", "", ""),
        Verdict::Waiting(message) => ("False", "Waiting", clipped_note(message)),
        Verdict::Failed(message) => ("False", "ReconcilingError", clipped_note(message)),
    };
    if let Verdict::Up { was_periodic } = verdict {
        cluster.status.extended_health.cloud_provider_infrastructure = UP.into();
        if *was_periodic {
            cluster.status.last_provider_reconciliation.clone_from(&now);
        }
    }
    let condition = cluster.status.conditions.entry(CONDITION.into()).or_default();
    if (&*condition.status, &*condition.reason, &*condition.message) != (status, reason, message) {
        if condition.status != status {
            condition.last_transition_time.clone_from(&now);
        }
        condition.status = status.into();
        condition.reason = reason.into();
        condition.message = message.into();
        condition.last_heartbeat_time = now;
        // KKP compares this field with its own version, so one that it wrote is kept.
        if condition.kubermatic_version.is_empty() {
            condition.kubermatic_version = concat!("kkp-sdk/", env!("CARGO_PKG_VERSION")).into();
        }
    }
    cluster
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_move_only_with_what_they_date() {
        let at = |second| Timestamp::constant(second, 0);
        let second_of = |time: &Option<Time>| time.as_ref().map(|time| time.0.as_second());
        let mut cluster = Cluster::default();
        for (now, verdict, transition, heartbeat, stamp) in [
            (1, Verdict::Waiting("a".into()), 1, 1, None),
            (2, Verdict::Failed("b".into()), 1, 2, None),
            (3, Verdict::Up { was_periodic: true }, 3, 3, Some(3)),
            (4, Verdict::Up { was_periodic: false }, 3, 3, Some(3)),
            (5, Verdict::Up { was_periodic: true }, 3, 3, Some(5)),
        ] {
            cluster = with_verdict(cluster, &verdict, at(now));
            let condition = &cluster.status.conditions[CONDITION];
            let times = [
                &condition.last_transition_time,
                &condition.last_heartbeat_time,
                &cluster.status.last_provider_reconciliation,
            ];
            assert_eq!(times.map(second_of), [Some(transition), Some(heartbeat), stamp], "{now}");
        }
    }
}
