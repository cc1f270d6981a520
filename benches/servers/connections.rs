//! What many kubeconfigs cost, and how long a controller is blind when its connections fall silent.

use std::time::Duration;

use anyhow::Result;
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Datacenter, Seed};
use kkp_testkit::{ControlPlane, Crds};
use kube::Api;
use kube::api::{ListParams, PostParams};

use crate::child::Child;
use crate::fleet::{Mirrors, hetzner, seed_with};
use crate::measure::Samples;

const KUBECONFIGS: usize = 300;

pub(crate) async fn run() -> Result<()> {
    many_kubeconfigs().await?;
    silence().await
}

async fn many_kubeconfigs() -> Result<()> {
    let infra = ControlPlane::start().await?;
    infra.install(&[Crds::Kubevirt]).await?;
    let cloud = |number| {
        let kubeconfig = format!("# {number}\n{}", infra.access().kubeconfig());
        CloudSpec::kubevirt("dc", KubevirtCloudSpec::default().with_kubeconfig(kubeconfig))
    };
    let plane = seed_with(KUBECONFIGS, cloud).await?;
    let seed = Seed::new("kubermatic", "seed")
        .with_datacenter("dc", Datacenter::kubevirt(KubevirtDatacenter::default()));
    Api::namespaced(plane.client()?, "kubermatic").create(&PostParams::default(), &seed).await?;
    let clusters = Api::<Cluster>::all(plane.client()?);
    let child = Child::start("cloud", &plane.access().kubeconfig(), &[])?;
    let mut most_descriptors = 0;
    loop {
        for _ in 0..20 {
            most_descriptors = most_descriptors.max(child.descriptors()?);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        if clusters
            .list(&ListParams::default())
            .await?
            .iter()
            .all(|cluster| cluster.status.last_provider_reconciliation.is_some())
        {
            break;
        }
    }
    println!(
        "{KUBECONFIGS} Clusters with a kubeconfig each: at most {most_descriptors} descriptors, {:.1} MiB",
        child.peak_memory()?
    );
    Ok(())
}

async fn silence() -> Result<()> {
    let plane = seed_with(10, hetzner).await?;
    let (proxy, access) = plane.proxy().await?;
    let _child = Child::start("credentials", &access.kubeconfig(), &[])?;
    let mut mirrors = Mirrors::reach(&plane, 10).await?;
    let mut blind = Samples::default();
    for round in 0..3 {
        // The worst moment is just after a ping, as on a new connection.
        tokio::time::sleep(Duration::from_millis(500)).await;
        proxy.silence_connections();
        blind.time(mirrors.rotate(0, round)).await?;
    }
    println!("All connections fall silent, until a rotation is mirrored: {blind}");
    Ok(())
}
