//! Deletes a Cluster's infra namespace, unless it is not the Cluster's alone.

use k8s_openapi::api::core::v1::Namespace;
use kkp_core::ensure::Desired;
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Change, Cluster, ErrorKind, Outcome, Result};
use serde_json::json;

use crate::desired::build::object;
use crate::infra::client::InfraClient;
use crate::spec::read::shared_namespace;

pub(super) enum NamespaceStep {
    Delete(Desired),
    Spare(Change),
}

pub(super) fn namespace_step(datacenter: &KubevirtDatacenter, cluster: &Cluster) -> NamespaceStep {
    let shared = shared_namespace(datacenter);
    let name = shared.unwrap_or(&cluster.status.namespace_name);
    let namespace = object::<Namespace>(None, name, json!({}));
    let reason = if shared.is_some() {
        "other Clusters share it"
    } else if name == "default" || name.starts_with("kube-") {
        "it belongs to Kubernetes"
    } else {
        return NamespaceStep::Delete(namespace);
    };
    NamespaceStep::Spare(namespace.change(Outcome::Skipped(reason.into())))
}

pub(super) async fn delete_namespace(infra: &InfraClient, namespace: &Desired) -> Result<Change> {
    match infra.ensurer().delete(namespace).await {
        // Older servers answer so for a namespace that is terminating already.
        Err(error)
            if error.kind() == ErrorKind::Conflict
                && error.to_string().contains("ensuring all content is removed") =>
        {
            Ok(namespace.change(Outcome::Unchanged))
        }
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_and_system_namespaces_are_spared() {
        for (name, is_shared, is_deleted) in [
            ("cluster-a", false, true),
            ("cluster-a", true, false),
            ("default", false, false),
            ("kube-system", false, false),
        ] {
            let mut datacenter = KubevirtDatacenter::default();
            datacenter.namespaced_mode.enabled = is_shared;
            let mut cluster = Cluster::default();
            cluster.status.namespace_name = name.into();
            assert_eq!(
                matches!(namespace_step(&datacenter, &cluster), NamespaceStep::Delete(_)),
                is_deleted,
                "{name}"
            );
        }
    }
}
