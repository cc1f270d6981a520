//! The credentials controller over a fleet.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::Cluster;
use kkp_core::cluster::CloudSpec;
use kkp_testkit::{ControlPlane, Crds};
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::child::Child;
use crate::measure::{Samples, for_each};

const ROTATIONS: usize = 500;

pub(crate) async fn run() -> Result<()> {
    for (clusters, unrelated) in [(100, 500), (1000, 0), (1000, 5000)] {
        let plane = ControlPlane::start().await?;
        fill(&plane, clusters, unrelated).await?;
        let (proxy, access) = plane.proxy().await?;
        let (started, child) = (Instant::now(), Child::start("credentials", &access.kubeconfig(), &[])?);
        let only_mirrors = watcher::Config::default().fields("metadata.name=cloud-credentials");
        let mut mirrors = pin!(watcher(Api::<Secret>::all(plane.client()?), only_mirrors).applied_objects());
        for _ in 0..clusters {
            mirrors.try_next().await?;
        }
        let took = started.elapsed();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (seen, memory) = (proxy.take_requests(), child.peak_memory()?);
        let writes = seen.writes().len();
        println!(
            "Credentials of {clusters} Clusters beside {unrelated} Secrets: {writes} writes, {} reads, {took:.1?}, {memory:.1} MiB",
            seen.len() - writes
        );
        if unrelated < 5000 {
            continue;
        }

        // Restarted without the counting proxy, which the baseline does not pass either.
        drop(child);
        let _child = Child::start("credentials", &plane.access().kubeconfig(), &[])?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let (client, mut rotations, mut updates) = (plane.client()?, Samples::default(), Samples::default());
        let update = async |namespace: &str, name: String, value: usize| {
            let patch = Patch::Merge(json!({"stringData": {"token": value.to_string()}}));
            anyhow::Ok(
                Api::<Secret>::namespaced(client.clone(), namespace)
                    .patch(&name, &PatchParams::default(), &patch)
                    .await?,
            )
        };
        for number in 0..ROTATIONS {
            let rotate = async {
                let source = update("kubermatic", format!("credential-hetzner-c{number}"), number).await?;
                while mirrors.try_next().await?.context("the watch ended")?.data != source.data {}
                Ok(())
            };
            rotations.time(rotate).await?;
            updates
                .time(async {
                    update("default", "direct-0".into(), number)
                        .await
                        .and(update("default", "direct-1".into(), number).await)
                })
                .await?;
        }
        let (ours, theirs) = (rotations.percentile(99), updates.percentile(99));
        println!(
            "Rotation to mirror: p99 {:.1}x two direct updates. p99 {ours:.1} ms, median {rotations}; updates p99 {theirs:.1} ms, median {updates}",
            ours / theirs
        );
    }
    Ok(())
}

async fn fill(plane: &ControlPlane, count: usize, unrelated: usize) -> Result<()> {
    plane.install(&[Crds::Kkp]).await?;
    plane.create_namespace("kubermatic").await?;
    let (client, create) = (plane.client()?, PostParams::default());
    let add_cluster = async |number: usize| {
        let (name, clusters) = (format!("c{number}"), Api::<Cluster>::all(client.clone()));
        let mut cluster =
            Cluster::new(&name, "1.34.3", CloudSpec::new("dc", "hetzner", json!({"token": "t".repeat(64)})));
        cluster.labels_mut().insert("project-id".into(), "bench".into());
        plane.create_namespace(&name).await?;
        clusters.create(&create, &cluster).await?;
        clusters
            .patch_status(
                &name,
                &PatchParams::default(),
                &Patch::Merge(json!({"status": {"namespaceName": name}})),
            )
            .await?;
        Ok(())
    };
    let add_secret = async |namespace: String, name: String, size: usize| {
        let secret: Secret = serde_json::from_value(
            json!({"metadata": {"name": name}, "stringData": {"token": "x".repeat(size)}}),
        )?;
        Ok(Api::namespaced(client.clone(), &namespace).create(&create, &secret).await.map(drop)?)
    };
    for_each(count, add_cluster).await?;
    for_each(unrelated, |number| {
        add_secret(format!("c{}", number % count), format!("unrelated-{number}"), 10 << 10)
    })
    .await?;
    for_each(2, |number| add_secret("default".into(), format!("direct-{number}"), 64)).await
}
