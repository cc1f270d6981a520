//! What many kubeconfigs cost, and how long a controller is blind when its connections fall silent.

use std::time::Duration;

use anyhow::Result;
use kkp_testkit::{ControlPlane, Crds};

use crate::child::Child;
use crate::fleet::{Mirrors, hetzner, kubevirt_seed, seed_with, until_reconciled};
use crate::measure::Samples;

const KUBECONFIGS: usize = 300;

pub(crate) async fn run() -> Result<()> {
    many_kubeconfigs().await?;
    silence().await
}

async fn many_kubeconfigs() -> Result<()> {
    let infra = ControlPlane::start().await?;
    infra.install(&[Crds::Kubevirt]).await?;
    let plane =
        kubevirt_seed(KUBECONFIGS, |number| format!("# {number}\n{}", infra.access().kubeconfig())).await?;
    let child = Child::start("cloud", &plane.access().kubeconfig(), &[])?;
    let mut most_descriptors = 0;
    let mut all_reconciled = std::pin::pin!(until_reconciled(&plane));
    while tokio::time::timeout(Duration::from_millis(50), &mut all_reconciled).await.is_err() {
        most_descriptors = most_descriptors.max(child.descriptors()?);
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
