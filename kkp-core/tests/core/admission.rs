//! Reviews that need no API server's answer. The operator's tests cover those that do.

use kkp_core::admission::ClusterAdmission;
use kkp_core::{CloudContext, CloudProvider, Cluster, Error, Result, async_trait};
use kkp_testkit::ControlPlane;
use serde_json::{Value, json};

struct Picky;

#[async_trait]
impl CloudProvider for Picky {
    fn name(&self) -> &'static str {
        "hetzner"
    }

    async fn default_spec(&self, _: &CloudContext, cluster: &mut Cluster) -> Result<()> {
        cluster.spec.cloud.extra["hetzner"]["network"] = "default".into();
        Ok(())
    }

    async fn validate(&self, _: &CloudContext, cluster: &Cluster) -> Result<()> {
        if cluster.spec.cloud.extra["hetzner"]["flaw"].is_null() {
            Ok(())
        } else {
            Err(Error::invalid("it has a flaw"))
        }
    }
}

fn cluster(cloud: &Value) -> Value {
    json!({"metadata": {"name": "a", "labels": {"project-id": "p"}}, "spec": {"cloud": cloud, "future": 1}})
}

fn review(new: &Value, old: &Value) -> Vec<u8> {
    let request = json!({
        "uid": "1",
        "kind": {"group": "kubermatic.k8c.io", "version": "v1", "kind": "Cluster"},
        "resource": {"group": "kubermatic.k8c.io", "version": "v1", "resource": "clusters"},
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "userInfo": {},
        "object": new,
        "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
        .into()
}

#[tokio::test]
async fn only_defaults_are_patched_and_only_new_faults_are_refused() {
    let plane = ControlPlane::shared().await.unwrap();
    let datacenters = json!({"dc": {"spec": {"hetzner": {"datacenter": "fsn1", "network": "n"}}}, "own": {"spec": {"bringyourown": {}}}});
    let spec = json!({"kubeconfig": {"name": "unused"}, "datacenters": datacenters});
    let metadata = json!({"name": "admitting", "namespace": "default"});
    plane.apply(&json!({"apiVersion": "kubermatic.k8c.io/v1", "kind": "Seed", "metadata": metadata, "spec": spec}).to_string()).await.unwrap();
    let (proxy, access) = plane.proxy().await.unwrap();
    let admission =
        ClusterAdmission::new(access.client().unwrap(), "default", "admitting").with_provider(Picky);
    let validate = async |new: &Value, old: &Value| {
        admission.validate(admission.parse(&review(new, old)).unwrap()).await.response.unwrap()
    };

    let sound = cluster(&json!({"dc": "dc", "hetzner": {"token": "MARKER"}}));
    let mutated =
        admission.mutate(admission.parse(&review(&sound, &Value::Null)).unwrap()).await.response.unwrap();
    let patch: Value = serde_json::from_slice(&mutated.patch.unwrap()).unwrap();
    let add = |path, value| json!({"op": "add", "path": path, "value": value});
    assert_eq!(
        patch,
        json!([add("/spec/cloud/hetzner/network", "default"), add("/spec/cloud/providerName", "hetzner")])
    );

    let flawed = cluster(&json!({"dc": "dc", "hetzner": {"flaw": 1}}));
    assert!(validate(&flawed, &sound).await.result.message.ends_with("spec.cloud.hetzner: it has a flaw"));
    let still_flawed =
        validate(&cluster(&json!({"dc": "dc", "hetzner": {"flaw": 1, "token": "t"}})), &flawed).await;
    assert!(still_flawed.allowed && still_flawed.warnings.is_some());
    assert!(validate(&cluster(&json!({"dc": "own", "bringyourown": {}})), &Value::Null).await.allowed);
    assert!(proxy.take_requests().writes().is_empty());

    let mut deleted = flawed.clone();
    deleted["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert!(
        validate(&flawed, &flawed).await.allowed && validate(&cluster(&json!({})), &deleted).await.allowed
    );
    assert!(proxy.requests().is_empty());

    for (body, cause) in [
        (vec![b' '; (8 << 20) + 1], "limit of 8 MiB"),
        (br#"{"request": "MARKER"}"#.into(), "no AdmissionReview"),
    ] {
        let error = admission.parse(&body).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("MARKER"), "{error}");
    }
}
