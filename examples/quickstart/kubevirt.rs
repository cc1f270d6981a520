//! A Cluster gets its KubeVirt infrastructure and a CSI kubeconfig. One server is both seed and infra.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec, PreAllocatedDataVolume};
use kkp_core::seed::KubevirtDatacenter;
use kkp_examples::done;
use kkp_kubevirt::resources::DataVolume;
use kkp_kubevirt::{
    CSI_SECRET_NAME, CloudContext, CloudProvider, Cluster, Datacenter, Error, ErrorKind, InfraClient,
    KubeconfigLoader, KubevirtProvider,
};
use kkp_testkit::{ControlPlane, eventually};
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

pub(crate) async fn walk(plane: &ControlPlane) -> anyhow::Result<()> {
    let (seed, create) = (plane.client()?, PostParams::default());
    let volume = |name| {
        PreAllocatedDataVolume::new(name, "https://images.example.com/ubuntu.qcow2", "10Gi", "standard")
    };
    let block = KubevirtCloudSpec::default()
        .with_kubeconfig(plane.access().kubeconfig())
        .with_pre_allocated_data_volumes([volume("ubuntu")]);
    let clusters = Api::<Cluster>::all(seed.clone());
    clusters.create(&create, &Cluster::new("demo", "1.34.3", CloudSpec::kubevirt("kv-dc", block))).await?;
    // In KKP, another controller sets this.
    let status = Patch::Merge(json!({"status": {"namespaceName": "cluster-demo"}}));
    let cluster = clusters.patch_status("demo", &PatchParams::default(), &status).await?;

    println!("\n== KubeVirt: reconcile Cluster demo");
    let provider = KubevirtProvider::new(seed.clone());
    let context = CloudContext::new(seed.clone(), Datacenter::kubevirt(KubevirtDatacenter::default()));
    let first = done(provider.reconcile(&context, &cluster).await?)?;
    print!("{}", first.report);

    println!("\n== Use the generated kubeconfig, as the CSI driver would");
    let secret = Api::<Secret>::namespaced(seed, "cluster-demo").get(CSI_SECRET_NAME).await?;
    let kubeconfig =
        secret.data.unwrap_or_default().remove("kubeconfig").context("the Secret has no kubeconfig")?;
    let driver = InfraClient::new(KubeconfigLoader::untrusted().load(kubeconfig.0)?).await?;
    let (disk, own) = (DataVolume::from(&volume("disk-1")), driver.api("cluster-demo")?);
    // The server's authorizer learns of the new RoleBinding a moment after it is stored.
    eventually("the DataVolume to be accepted", async || own.create(&create, &disk).await.ok()).await?;
    println!("DataVolume disk-1 in cluster-demo: created");
    let refusal = driver.api("default")?.create(&create, &disk).await.err().map(Error::from);
    ensure!(
        refusal.is_some_and(|error| error.kind() == ErrorKind::Denied),
        "the token works in another namespace"
    );
    println!("DataVolume disk-1 in default: refused (403 Forbidden)");

    println!("\n== Reconcile again");
    let second = done(provider.reconcile(&context, &first.cluster).await?)?;
    println!("{} objects checked, {} writes", second.report.len(), second.report.writes().count());

    println!("\n== Clean up");
    print!("{}", done(provider.clean_up(&context, &second.cluster).await?)?.report);
    clusters.delete("demo", &kube::api::DeleteParams::default()).await?;
    Ok(())
}
