//! The operator's webhooks, called by a real API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::Cluster;
use kkp_core::cluster::CloudSpec;
use kkp_testkit::{ControlPlane, Fault, Rule, eventually};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{Process, account_kubeconfig, seed};

/// Writes a new certificate, and returns it.
pub(crate) fn renew(folder: &TempDir) -> String {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(folder.path().join("tls.crt"), identity.cert.pem()).unwrap();
    std::fs::write(folder.path().join("tls.key"), identity.signing_key.serialize_pem()).unwrap();
    identity.cert.pem()
}

/// The shipped configurations, with the operator's address in place of its Service.
async fn configure(seed: &ControlPlane, url: &str, certificate: &str) {
    let mut manifest = include_str!("../../operator/deploy/webhook/configurations.yaml").to_owned();
    for path in ["/mutate-cluster", "/validate-cluster"] {
        let service = format!("service: {{name: kkp-operator-webhook, namespace: kubermatic, path: {path}}}");
        manifest = manifest.replace(
            &service,
            &format!("url: {url}{path}\n      caBundle: {}", BASE64_STANDARD.encode(certificate)),
        );
    }
    seed.apply(&manifest).await.unwrap();
    let clusters = Api::all(seed.client().unwrap());
    let is_refused = async || {
        let mut nowhere = cluster("probe", json!({}));
        nowhere.spec.cloud.dc = "nowhere".into();
        let refusal =
            clusters.create(&PostParams { dry_run: true, ..PostParams::default() }, &nowhere).await.err()?;
        refusal.to_string().contains("no datacenter").then_some(())
    };
    eventually("the webhook to be called", is_refused).await.unwrap();
}

fn cluster(name: &str, block: Value) -> Cluster {
    let mut cluster =
        Cluster::new(name, "1.34.3", CloudSpec::new("dc", "kubevirt", block).with_provider_name(""));
    cluster.labels_mut().insert("project-id".into(), "p".into());
    cluster
}

#[tokio::test]
async fn a_standby_replica_defaults_and_validates_and_a_dead_infra_cluster_blocks_no_pause() {
    let seed = seed().await;
    seed.apply(include_str!("../../operator/rbac-seed.yaml")).await.unwrap();
    let lease = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    let metadata = json!({"name": "kkp-operator", "namespace": "kubermatic"});
    seed.apply(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": lease}).to_string()).await.unwrap();
    let metadata =
        json!({"name": "fast", "annotations": {"kubevirt-initialization.k8c.io/initialize-sc": "true"}});
    seed.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "a"}).to_string()).await.unwrap();

    let folder = tempfile::tempdir().unwrap();
    let certificate = renew(&folder);
    let flags = format!(
        "--controllers credentials --leader-election --webhook-addr 127.0.0.1:0 --webhook-certs {}",
        folder.path().display()
    );
    let operator = Process::start(
        "operator",
        &account_kubeconfig(&seed.access().kubeconfig(), "kubermatic", "kkp-operator").await,
        &flags,
    );
    let url = operator.logs("serving webhooks on ").await;
    configure(&seed, &url, &certificate).await;

    let (infra, access) = seed.proxy().await.unwrap();
    let clusters = Api::<Cluster>::all(seed.client().unwrap());
    let create = async |cluster: Cluster| {
        clusters.create(&PostParams::default(), &cluster).await.map_err(|error| error.to_string())
    };
    let patch = async |patch: Value| {
        clusters
            .patch("good", &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map_err(|error| error.to_string())
    };
    let cloud = create(cluster("good", json!({"kubeconfig": access.kubeconfig()}))).await.unwrap().spec.cloud;
    assert_eq!(
        (cloud.provider_name, cloud.kubevirt.unwrap().infra_storage_classes),
        ("kubevirt".into(), vec!["fast".into()])
    );

    let volume = json!({"name": "a", "url": "ftp://a", "size": "1Gi", "storageClass": "s"});
    let refusal =
        create(cluster("1st", json!({"kubeconfig": "MARKER", "preAllocatedDataVolumes": [volume]})))
            .await
            .unwrap_err();
    for fault in ["metadata.name", "preAllocatedDataVolumes[0].url", "kubeconfig"] {
        assert!(refusal.contains(fault) && !refusal.contains("MARKER"), "{refusal}");
    }
    assert!(
        patch(json!({"spec": {"cloud": {"dc": "other"}}}))
            .await
            .unwrap_err()
            .contains("spec.cloud.dc: cannot be changed")
    );
    let swap = json!({"spec": {"cloud": {"kubevirt": null, "hetzner": {"token": "t"}}}});
    assert!(patch(swap).await.unwrap_err().contains("from kubevirt to hetzner"));
    let early =
        cluster("early", json!({"credentialsReference": {"namespace": "kubermatic", "name": "later"}}));
    seed.kubectl(
        &["create", "--filename=-", "--validate=false", "--warnings-as-errors"],
        json!(early).to_string(),
    )
    .await
    .unwrap_err();
    clusters.get("early").await.unwrap();

    infra.inject(Rule::new(Fault::Hang).times(usize::MAX));
    assert!(
        create(cluster("late", json!({"kubeconfig": access.kubeconfig()})))
            .await
            .unwrap_err()
            .contains("no answer within 8s")
    );
    configure(&seed, &url, &renew(&folder)).await;
    seed.kubectl(&["delete", "seed", "seed", "--namespace=kubermatic"], "").await.unwrap();
    infra.take_requests();
    patch(json!({"spec": {"pause": true}, "metadata": {"finalizers": ["example.com/a"]}})).await.unwrap();
    assert!(infra.requests().is_empty());
}
