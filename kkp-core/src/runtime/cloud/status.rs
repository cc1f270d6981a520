//! The cloud controller's part of a Cluster's status. It is written only when it would differ.

use std::collections::HashMap;
use std::sync::Mutex;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use super::events::clipped;
use super::skeleton::digest;
use crate::error::found;
use crate::model::to_json;
use crate::patch::conditional_diff;
use crate::remote::call;
use crate::{Cluster, ClusterUpdater, ErrorKind, KubeUpdater, Result, lock};

const UP: &str = "HealthStatusUp";
const CONDITION: &str = "CloudControllerReconciledSuccessfully";

#[derive(Hash)]
pub(super) enum Verdict {
    /// With `stamp`, the periodic pass was due.
    Up {
        stamp: bool,
    },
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
        let (name, complaint) = (cluster.name_any(), digest((cluster.uid(), verdict)));
        if lock(&self.complaints).get(&name) == Some(&complaint) {
            return Ok(());
        }
        self.forget(&name);
        patch(&self.client, cluster, verdict).await?;
        if !matches!(verdict, Verdict::Up { .. }) {
            lock(&self.complaints).insert(name, complaint);
        }
        Ok(())
    }

    pub(super) fn forget(&self, cluster: &str) {
        lock(&self.complaints).remove(cluster);
    }
}

async fn patch(client: &Client, mut cluster: Cluster, verdict: &Verdict) -> Result<()> {
    let (api, name, params) =
        (Api::<Cluster>::all(client.clone()), cluster.name_any(), PatchParams::default());
    let updater: &ClusterUpdater = &KubeUpdater::new(client.clone());
    let mut retries = 0..5;
    while let Some(patch) = conditional_diff(&to_json(&cluster), &to_json(&judged(cluster.clone(), verdict)))
    {
        let action = format!("patch the status of Cluster {name}");
        match found(call(action, api.patch_status(&name, &params, &Patch::Merge(patch))).await) {
            Err(error) if error.kind() == ErrorKind::Conflict && retries.next().is_some() => {}
            outcome => return outcome.map(drop),
        }
        let Some(live) = found(updater.refresh(&cluster).await)? else { break };
        cluster = live;
    }
    Ok(())
}

fn judged(mut cluster: Cluster, verdict: &Verdict) -> Cluster {
    let now = Some(Time(Timestamp::now()));
    let (status, reason, message) = match verdict {
        Verdict::Up { .. } => ("True", "", ""),
        Verdict::Waiting(message) => ("False", "Waiting", clipped(message)),
        Verdict::Failed(message) => ("False", "ReconcilingError", clipped(message)),
    };
    if let Verdict::Up { stamp } = verdict {
        cluster.status.extended_health.cloud_provider_infrastructure = UP.into();
        if *stamp {
            cluster.status.last_provider_reconciliation.clone_from(&now);
        }
    }
    let condition = cluster.status.conditions.entry(CONDITION.into()).or_default();
    if (&*condition.status, &*condition.reason, &*condition.message) != (status, reason, message) {
        if condition.status != status {
            condition.last_transition_time.clone_from(&now);
        }
        (condition.status, condition.reason, condition.message) =
            (status.into(), reason.into(), message.into());
        condition.last_heartbeat_time = now;
        // KKP compares this field with its own version, so one that it wrote is kept.
        if condition.kubermatic_version.is_empty() {
            condition.kubermatic_version = concat!("kkp-sdk/", env!("CARGO_PKG_VERSION")).into();
        }
    }
    cluster
}
