//! The hot paths that do no I/O.

use std::hint::black_box;

use criterion::Criterion;
use k8s_openapi::ByteString;
use kkp_core::Cluster;
use kkp_core::cluster::CloudSpec;
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_state::Manifest;
use serde_json::json;

const MANIFEST: &str = include_str!("../examples/kops-cluster.yaml");
const AUTHORITY: &[u8] = include_bytes!("../kkp-core/tests/certificates/authority.crt");

fn main() -> anyhow::Result<()> {
    let mut criterion = Criterion::default().configure_from_args();

    let mut cluster =
        json!(Cluster::new("demo", "1.34.3", CloudSpec::new("dc", "hetzner", json!({"token": "t"}))));
    for number in 0..20 {
        let time = "2026-01-05T10:00:00Z";
        cluster["status"]["conditions"][format!("Condition{number}")] =
            json!({"status": "True", "kubermaticVersion": "v2", "lastHeartbeatTime": time});
    }
    let cluster = cluster.to_string();
    serde_json::from_str::<Cluster>(&cluster)?;
    criterion.bench_function("decode a KKP Cluster", |bench| {
        bench.iter(|| serde_json::from_str::<Cluster>(black_box(&cluster)));
    });

    let manifest = Manifest::parse(MANIFEST)?;
    criterion
        .bench_function("read a kOps manifest", |bench| bench.iter(|| Manifest::parse(black_box(MANIFEST))));
    criterion.bench_function("write a kOps manifest", |bench| bench.iter(|| black_box(&manifest).to_yaml()));
    manifest.clusters[0].validate()?;
    criterion.bench_function("validate a kOps cluster", |bench| {
        bench.iter(|| black_box(&manifest.clusters[0]).validate());
    });

    let kubeconfig = kkp_state::model::to_yaml(&json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority-data": ByteString(AUTHORITY.into())}}],
        "users": [{"name": "u", "user": {"token": "t".repeat(900)}}],
    }))?;
    KubeconfigLoader::untrusted().load(&kubeconfig)?;
    criterion.bench_function("load a kubeconfig", |bench| {
        bench.iter(|| KubeconfigLoader::untrusted().load(black_box(&kubeconfig)));
    });
    criterion.final_summary();
    Ok(())
}
