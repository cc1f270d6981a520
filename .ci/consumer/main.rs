//! The KubeVirt main job as a user's program. One server is both seed and infra.

use kkp_kubevirt::k8s_openapi::api::core::v1::Secret;
use kkp_kubevirt::kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
use kkp_kubevirt::kkp_core::seed::KubevirtDatacenter;
use kkp_kubevirt::kube::Api;
use kkp_kubevirt::kube::api::{Patch, PatchParams, PostParams};
use kkp_kubevirt::serde_json::json;
use kkp_kubevirt::{CloudContext, CloudProvider, Cluster, Datacenter, KubeconfigLoader, KubevirtProvider};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seed = KubeconfigLoader::trusted().load_from_env()?.client().await?;
    #[cfg(feature = "own-clients")]
    {
        reqwest::Client::builder().build()?;
        kube::Client::try_default().await?.apiserver_version().await?;
    }

    let block = KubevirtCloudSpec::default().with_kubeconfig(std::fs::read_to_string(std::env::var("KUBECONFIG")?)?);
    let clusters = Api::<Cluster>::all(seed.clone());
    clusters.create(&PostParams::default(), &Cluster::new("demo", "1.34.3", CloudSpec::kubevirt("dc", block))).await?;
    let status = Patch::Merge(json!({"status": {"namespaceName": "cluster-demo"}}));
    let cluster = clusters.patch_status("demo", &PatchParams::default(), &status).await?;

    let context = CloudContext::new(seed.clone(), Datacenter::kubevirt(KubevirtDatacenter::default()));
    let done = KubevirtProvider::new(seed.clone()).reconcile(&context, &cluster).await?.done().ok_or("it waits")?;
    let secret = Api::<Secret>::namespaced(seed, "cluster-demo").get(kkp_kubevirt::CSI_SECRET_NAME).await?;
    let kubeconfig = secret.data.unwrap_or_default().remove("kubeconfig").ok_or("no CSI kubeconfig")?;
    KubeconfigLoader::untrusted().load(kubeconfig.0)?.client().await?.apiserver_version().await?;
    println!("{} objects written, and the CSI kubeconfig works", done.report.writes().count());
    Ok(())
}
