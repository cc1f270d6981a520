//! The credentials controller at 10,000 Clusters, and what deletions cost as the fleet grows.

use std::time::{Duration, Instant};

use anyhow::Result;
use kkp_core::Cluster;
use kube::Api;
use kube::api::DeleteParams;

use crate::child::Child;
use crate::fleet::{Mirrors, hetzner, seed_with};
use crate::measure::{Samples, for_each};

const DELETIONS: usize = 100;

pub(crate) async fn run() -> Result<()> {
    for size in [300, 3000, 10_000] {
        let plane = seed_with(size, hetzner).await?;
        let (proxy, access) = plane.proxy().await?;
        let child = Child::start("credentials", &access.kubeconfig(), &[])?;
        let mut mirrors = Mirrors::reach(&plane, size).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        proxy.take_requests();

        let clusters = Api::<Cluster>::all(plane.client()?);
        let doomed = |number| format!("c{}", number + 1);
        let delete =
            async |number| Ok(clusters.delete(&doomed(number), &DeleteParams::default()).await.map(drop)?);
        let started = Instant::now();
        for_each(DELETIONS, delete).await?;
        let mut rotation = Samples::default();
        rotation.time(mirrors.rotate(0, size)).await?;
        for number in 0..DELETIONS {
            while clusters.get_opt(&doomed(number)).await?.is_some() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        let seen = proxy.take_requests();
        let requests = seen.len() - seen.count(kkp_testkit::Verb::Watch);
        println!(
            "{size} Clusters: {:.1} MiB; {DELETIONS} deletions take {requests} requests and {:.1?}; \
             a rotation among them takes {:.0} ms",
            child.peak_memory()?,
            started.elapsed(),
            rotation.median(),
        );
    }
    Ok(())
}
