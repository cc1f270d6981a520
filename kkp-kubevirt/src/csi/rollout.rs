//! Whether the CSI driver has restarted with the present content of its Secret. Nothing here does I/O.

use kube::api::DynamicObject;

/// The driver's Deployment, in the Cluster's seed namespace.
pub(super) const DRIVER: &str = "csi-controller";
/// KKP sets this label of the pod template to the Secret's `resourceVersion`.
const REVISION: &str = "csi-infra-kubeconfig-secret-revision";

pub(super) fn runs_with(driver: &DynamicObject, secret_version: &str) -> bool {
    let count = |field: &str| driver.data["status"][field].as_i64().unwrap_or(0);
    driver.data["spec"]["template"]["metadata"]["labels"][REVISION] == secret_version
        && Some(count("observedGeneration")) >= driver.metadata.generation
        && count("replicas") == count("updatedReplicas")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_is_over_when_no_pod_of_another_revision_is_left() {
        for (revision, observed, pods, updated, expected) in [
            ("7", 2, 1, 1, true),
            ("6", 2, 1, 1, false),
            ("7", 1, 1, 1, false),
            ("7", 2, 2, 1, false),
            ("7", 2, 0, 0, true),
        ] {
            let driver = json!({
                "metadata": {"generation": 2},
                "spec": {"selector": {}, "template": {"metadata": {"labels": {REVISION: revision}}}},
                "status": {"observedGeneration": observed, "replicas": pods, "updatedReplicas": updated},
            });
            assert_eq!(
                runs_with(&serde_json::from_value(driver.clone()).unwrap(), "7"),
                expected,
                "{driver}"
            );
        }
    }
}
