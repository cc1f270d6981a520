//! Deletes a Cluster's infra namespace, unless it is not the Cluster's alone, and sees it go.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::jiff::Timestamp;
use kkp_core::ensure::Desired;
use kkp_core::{Change, Cluster, Datacenter, Outcome, Progress, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tokio::time::Instant;

use crate::desired::build::object;
use crate::desired::placement::Place;
use crate::infra::client::InfraClient;
use crate::spec::read::datacenter_block;

const POLL: Duration = Duration::from_millis(500);

pub(super) enum NamespaceStep {
    Delete(Desired),
    Spare(Change),
}

/// It follows the record. Only a Cluster without one needs its datacenter.
pub(super) fn namespace_step(datacenter: &Datacenter, cluster: &Cluster) -> Result<NamespaceStep> {
    let asked = datacenter_block(datacenter).map(|datacenter| Place::asked(datacenter, cluster));
    let shared_today = asked.as_ref().ok().filter(|asked| asked.shared).map(|asked| asked.namespace.clone());
    let Place { namespace: name, shared, .. } = Place::recorded(cluster).map_or(asked, Ok)?;
    let namespace = object::<Namespace>(None, &name, json!({}));
    let reason = if shared || shared_today.as_ref() == Some(&name) {
        "other Clusters share it"
    } else if name == "default" || name.starts_with("kube-") {
        "it belongs to Kubernetes"
    } else {
        return Ok(NamespaceStep::Delete(namespace));
    };
    Ok(NamespaceStep::Spare(namespace.change(Outcome::Skipped(reason.into()))))
}

/// Waits up to `patience` for the namespace to go, but no longer than until something is known to hold it.
pub(super) async fn delete_namespace(
    infra: &InfraClient,
    namespace: &Desired,
    patience: Duration,
) -> Result<Progress<Change>> {
    let give_up = Instant::now() + patience;
    let mut outcome = Outcome::Unchanged;
    while let Some(stored) = infra.ensurer().read(namespace).await? {
        if stored.metadata.deletion_timestamp.is_none() {
            infra.ensurer().delete_stored(namespace.resource(), &stored).await?;
        }
        let holds = what_holds(&stored);
        if !holds.is_empty() || Instant::now() >= give_up {
            return Ok(still_terminating(&stored, &holds, Timestamp::now()));
        }
        outcome = Outcome::Deleted;
        tokio::time::sleep(POLL).await;
    }
    Ok(Progress::Done(namespace.change(outcome)))
}

/// In the words of the namespace controller.
fn what_holds(namespace: &DynamicObject) -> Vec<String> {
    let conditions = namespace.data["status"]["conditions"].as_array().into_iter().flatten();
    let in_force = conditions.filter(|condition| condition["status"] == "True");
    let mut holds: Vec<_> =
        in_force.filter_map(|condition| condition["message"].as_str().map(String::from)).collect();
    if namespace.metadata.deletion_timestamp.is_some() {
        holds.extend(
            namespace.finalizers().iter().map(|finalizer| format!("It has the finalizer {finalizer}")),
        );
    }
    holds
}

fn still_terminating(namespace: &DynamicObject, holds: &[String], now: Timestamp) -> Progress<Change> {
    let since = namespace.metadata.deletion_timestamp.as_ref().map_or(now, |since| since.0);
    let lasted = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    let mut on = format!("infra namespace {} to finish terminating", namespace.name_any());
    if !holds.is_empty() {
        on = format!("{on}. {}", holds.join(". "));
    }
    Progress::waiting(on, (lasted / 4).clamp(Duration::from_secs(2), Duration::from_secs(60)))
}

#[cfg(test)]
mod tests {
    use kkp_core::seed::KubevirtDatacenter;

    use super::*;

    #[test]
    fn only_the_clusters_own_namespace_is_deleted() {
        for (own, recorded, shared_today, expected) in [
            ("cluster-a", None, None, Some("cluster-a")),
            ("cluster-a", None, Some("pool"), None),
            ("default", None, None, None),
            ("kube-system", None, None, None),
            ("cluster-a", Some(("cluster-a", false)), Some("pool"), Some("cluster-a")),
            ("cluster-a", Some(("pool", true)), None, None),
            ("cluster-a", Some(("victim", false)), None, Some("cluster-a")),
            ("pool", Some(("pool", false)), Some("pool"), None),
        ] {
            let mut datacenter = KubevirtDatacenter::default();
            datacenter.namespaced_mode.enabled = shared_today.is_some();
            datacenter.namespaced_mode.name = shared_today.unwrap_or_default().into();
            let mut cluster = Cluster::default();
            cluster.status.namespace_name = own.into();
            if let Some((namespace, shared)) = recorded {
                Place { datacenter: "dc".into(), namespace: namespace.into(), shared }.write_to(&mut cluster);
            }
            let deleted = match namespace_step(&Datacenter::kubevirt(datacenter), &cluster).unwrap() {
                NamespaceStep::Delete(namespace) => Some(namespace.name().to_owned()),
                NamespaceStep::Spare(_) => None,
            };
            assert_eq!(deleted.as_deref(), expected, "{own} {recorded:?} {shared_today:?}");
        }
    }
}
