//! A KubeVirt Cluster is created, tampered with and deleted. One server is seed, infra cluster and user cluster.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
use kkp_core::secrecy::ExposeSecret;
use kkp_core::seed::KubevirtDatacenter;
use kkp_examples::done;
use kkp_kubevirt::resources::DataVolume;
use kkp_kubevirt::{
    CSI_SECRET_NAME, CloudContext, Cluster, Datacenter, Error, ErrorKind, InfraClient, KubeconfigLoader,
    KubevirtProvider, Seed,
};
use kkp_testkit::{ControlPlane, eventually};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

pub(crate) const NAMESPACE: &str = "cluster-demo";

fn datacenter() -> Datacenter {
    Datacenter::kubevirt(KubevirtDatacenter::default())
}

pub(crate) async fn create(plane: &ControlPlane) -> Result<()> {
    println!("\n== A KubeVirt Cluster is created, with its kubeconfig inline");
    let client = plane.client()?;
    let seed = Seed::new("kubermatic", "seed").with_datacenter("dc", datacenter());
    Api::namespaced(client.clone(), "kubermatic").create(&PostParams::default(), &seed).await?;
    let block = KubevirtCloudSpec::default().with_kubeconfig(plane.access().kubeconfig());
    let mut cluster = Cluster::new("demo", "1.34.3", CloudSpec::kubevirt("dc", block));
    cluster.labels_mut().insert("project-id".into(), "shop".into());
    let clusters = Api::<Cluster>::all(client.clone());
    clusters.create(&PostParams::default(), &cluster).await?;

    let is_scrubbed = |block: &KubevirtCloudSpec| block.kubeconfig.expose_secret().is_empty();
    let moved = async || {
        clusters.get("demo").await.ok()?.spec.cloud.kubevirt.filter(is_scrubbed)?.credentials_reference
    };
    let secret = eventually("the credentials to move", moved).await?;
    println!("credentials moved to Secret {}/{}", secret.namespace, secret.name);

    // In KKP, another controller sets this.
    let status = Patch::Merge(json!({"status": {"namespaceName": NAMESPACE}}));
    clusters.patch_status("demo", &PatchParams::default(), &status).await?;
    eventually("the infra", async || clusters.get("demo").await.ok()?.status.last_provider_reconciliation)
        .await?;
    let policies =
        Api::<NetworkPolicy>::namespaced(client.clone(), NAMESPACE).list(&ListParams::default()).await?;
    println!(
        "infra built: namespace {NAMESPACE}, {} network policies, the CSI driver's account and token",
        policies.items.len()
    );
    try_csi_kubeconfig(&client).await
}

async fn csi_kubeconfig(client: &Client) -> Result<Vec<u8>> {
    let secret = Api::<Secret>::namespaced(client.clone(), NAMESPACE).get(CSI_SECRET_NAME).await?;
    Ok(secret.data.unwrap_or_default().remove("kubeconfig").context("the Secret has no kubeconfig")?.0)
}

async fn try_csi_kubeconfig(client: &Client) -> Result<()> {
    let driver = InfraClient::new(KubeconfigLoader::untrusted().load(csi_kubeconfig(client).await?)?).await?;
    let own = driver.api::<DataVolume>(NAMESPACE)?;
    // The server's authorizer learns of the new RoleBinding a moment after it is stored.
    eventually("the token to work", async || own.get_opt("disk-1").await.ok()).await?;
    let refusal = driver.api::<DataVolume>("default")?.get("disk-1").await.err().map(Error::from);
    ensure!(
        refusal.is_some_and(|error| error.kind() == ErrorKind::Denied),
        "the token works in another namespace"
    );
    println!("the CSI token works in {NAMESPACE}, and is refused in default (403 Forbidden)");
    Ok(())
}

pub(crate) async fn tamper(client: &Client, kubevirt: &KubevirtProvider) -> Result<()> {
    println!("\n== Somebody deletes the isolation policy, and the CSI token leaks");
    let policies = Api::<NetworkPolicy>::namespaced(client.clone(), NAMESPACE);
    let started = std::time::Instant::now();
    policies.delete("cluster-isolation", &DeleteParams::default()).await?;
    eventually("the policy", async || policies.get("cluster-isolation").await.ok()).await?;
    println!("drift repaired: cluster-isolation is back after {} ms", started.elapsed().as_millis());

    let leaked = csi_kubeconfig(client).await?;
    let cluster = Api::<Cluster>::all(client.clone()).get("demo").await?;
    done(kubevirt.rotate_csi_token(&CloudContext::new(client.clone(), datacenter()), &cluster).await?)?;
    ensure!(csi_kubeconfig(client).await? != leaked, "the CSI Secret still has the old token");
    let secrets = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
    eventually("the old token to go", async || {
        secrets.get_opt("kubevirt-csi").await.ok()?.is_none().then_some(())
    })
    .await?;
    println!("token rotated: the new one was published, and then the old one deleted");
    Ok(())
}

pub(crate) async fn delete(client: &Client) -> Result<()> {
    println!("\n== The Cluster is deleted");
    let clusters = Api::<Cluster>::all(client.clone());
    clusters.delete("demo", &DeleteParams::default()).await?;
    eventually("the Cluster to go", async || clusters.get_opt("demo").await.ok()?.is_none().then_some(()))
        .await?;
    let namespace = Api::<Namespace>::all(client.clone()).get_opt(NAMESPACE).await?;
    let secrets =
        Api::<Secret>::namespaced(client.clone(), "kubermatic").list(&ListParams::default()).await?;
    ensure!(namespace.is_none() && secrets.items.is_empty(), "something is left");
    println!("nothing is left: no namespace, no token, no credentials");
    Ok(())
}
