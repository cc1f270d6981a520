//! The credentials controller over a fleet.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kkp_testkit::ControlPlane;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;

use crate::child::Child;
use crate::fleet::{Mirrors, hetzner, seed_with, set_token};
use crate::measure::{Samples, for_each};

const ROTATIONS: usize = 500;

pub(crate) async fn run() -> Result<()> {
    for (clusters, unrelated) in [(100, 500), (1000, 0), (1000, 5000)] {
        let plane = seed_with(clusters, hetzner).await?;
        let client = plane.client()?;
        for_each(unrelated, |number| {
            add_secret(&client, format!("c{}", number % clusters), format!("unrelated-{number}"), 10 << 10)
        })
        .await?;
        let (proxy, access) = plane.proxy().await?;
        let started = Instant::now();
        let child = Child::start("credentials", &access.kubeconfig(), &[])?;
        let mirrors = Mirrors::reach(&plane, clusters).await?;
        let took = started.elapsed();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let seen = proxy.take_requests();
        let writes = seen.writes().len();
        println!(
            "Credentials of {clusters} Clusters beside {unrelated} Secrets: {writes} writes, {} reads, {took:.1?}, {:.1} MiB",
            seen.len() - writes,
            child.peak_memory()?
        );
        drop(child);
        if unrelated == 5000 {
            rotations(&plane, mirrors).await?;
        }
    }
    Ok(())
}

/// Without the counting proxy, which the baseline does not pass either.
async fn rotations(plane: &ControlPlane, mut mirrors: Mirrors) -> Result<()> {
    let client = plane.client()?;
    for_each(2, |number| add_secret(&client, "default".into(), format!("direct-{number}"), 64)).await?;
    let _child = Child::start("credentials", &plane.access().kubeconfig(), &[])?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let mut rotations = Samples::default();
    let mut updates = Samples::default();
    for number in 0..ROTATIONS {
        rotations.time(mirrors.rotate(number, number)).await?;
        let two_updates = async {
            set_token(&client, "default", "direct-0", number).await?;
            set_token(&client, "default", "direct-1", number).await
        };
        updates.time(two_updates).await?;
    }
    let ours = rotations.percentile(99);
    let theirs = updates.percentile(99);
    println!(
        "Rotation to mirror: p99 {:.1}x two direct updates. p99 {ours:.1} ms, median {rotations}; updates p99 {theirs:.1} ms, median {updates}",
        ours / theirs
    );
    Ok(())
}

async fn add_secret(client: &Client, namespace: String, name: String, size: usize) -> Result<()> {
    let secret: Secret = serde_json::from_value(
        json!({"metadata": {"name": name}, "stringData": {"token": "x".repeat(size)}}),
    )?;
    Api::namespaced(client.clone(), &namespace).create(&PostParams::default(), &secret).await?;
    Ok(())
}
