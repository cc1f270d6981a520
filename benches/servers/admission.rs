//! Admission reviews that need no remote call, from the request's bytes to the answer's. They come 50 at a
//! time, and each one's time includes its wait for a thread.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use kkp_core::Cluster;
use kkp_core::admission::ClusterAdmission;
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
use kkp_kubevirt::KubevirtProvider;
use kkp_testkit::ControlPlane;
use serde_json::json;
use tokio::task::JoinSet;

use crate::measure::Samples;

const IN_FLIGHT: usize = 50;
const ROUNDS: usize = 100;

pub(crate) async fn run() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let admission = Arc::new(
        ClusterAdmission::new(plane.client()?, "kubermatic", "seed")
            .with_provider(KubevirtProvider::new(plane.client()?)),
    );
    let old = Cluster::new(
        "c0",
        "1.34.3",
        CloudSpec::kubevirt("dc", KubevirtCloudSpec::default().with_kubeconfig(plane.access().kubeconfig())),
    );
    let mut new = old.clone();
    new.spec.pause = true;
    let request = json!({
        "uid": "1",
        "kind": {"group": "kubermatic.k8c.io", "version": "v1", "kind": "Cluster"},
        "resource": {"group": "kubermatic.k8c.io", "version": "v1", "resource": "clusters"},
        "operation": "UPDATE",
        "userInfo": {},
        "object": new,
        "oldObject": old,
    });
    let body: Arc<str> =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
            .into();

    let mut samples = Samples::default();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let mut answers = JoinSet::new();
        for _ in 0..IN_FLIGHT {
            let admission = admission.clone();
            let body = body.clone();
            answers.spawn(async move {
                let answer =
                    serde_json::to_string(&admission.validate(admission.parse(body.as_bytes())?).await)?;
                ensure!(answer.contains(r#""allowed":true"#));
                Ok(started.elapsed())
            });
        }
        for took in answers.join_all().await {
            samples.push(took?);
        }
    }
    println!(
        "Admit an update, {IN_FLIGHT} in flight: p99 {:.1} ms, median {samples}",
        samples.percentile(99)
    );
    Ok(())
}
