//! The cloud controller over KubeVirt Clusters that share one kubeconfig: drift, restarts and memory.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kkp_core::Cluster;
use kkp_testkit::{ControlPlane, Crds, Verb};
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, WatchEvent, WatchParams};
use serde_json::json;

use crate::child::Child;
use crate::fleet::{kubevirt_seed, until_reconciled};
use crate::measure::{Samples, for_each};

const DRIFTS: usize = 100;

pub(crate) async fn run() -> Result<()> {
    for size in [100, 1000] {
        let infra = ControlPlane::start().await?;
        infra.install(&[Crds::Kubevirt]).await?;
        let (proxy, access) = infra.proxy().await?;
        let seed = kubevirt_seed(size, |_| access.kubeconfig()).await?;
        let start = || Child::start("cloud", &seed.access().kubeconfig(), &[]);
        let child = start()?;
        until_reconciled(&seed).await?;
        let repairs = drift(&infra, size).await?;
        println!(
            "{size} Clusters on one kubeconfig: {:.1} MiB; drift is repaired in p99 {:.0} ms, median {repairs}",
            child.peak_memory()?,
            repairs.percentile(99),
        );
        drop(child);

        // Clearing the stamps shows when each Cluster has had its pass.
        let clusters = Api::<Cluster>::all(seed.client()?);
        let clear = Patch::Merge(json!({"status": {"lastProviderReconciliation": null}}));
        let force = async |number| {
            clusters.patch_status(&format!("c{number}"), &PatchParams::default(), &clear).await?;
            Ok(())
        };
        for_each(size, force).await?;
        proxy.take_requests();
        let connections = proxy.accepted_connections();
        let _child = start()?;
        until_reconciled(&seed).await?;
        let seen = proxy.take_requests();
        let watches = seen.count(Verb::Watch);
        let connections = proxy.accepted_connections() - connections;
        for_each(size, force).await?;
        until_reconciled(&seed).await?;
        println!(
            "  a restart takes {} requests and {watches} watches on {connections} connections; a further pass of all takes {}",
            seen.len() - watches,
            proxy.take_requests().len(),
        );
    }
    Ok(())
}

/// From deleting an isolation policy until it is back.
async fn drift(infra: &ControlPlane, size: usize) -> Result<Samples> {
    tokio::time::sleep(Duration::from_secs(3)).await;
    let all = Api::<NetworkPolicy>::all(infra.client()?);
    let version =
        all.list(&ListParams::default().limit(1)).await?.metadata.resource_version.context("no version")?;
    let mut events = all.watch(&WatchParams::default(), &version).await?.boxed();
    let mut repairs = Samples::default();
    for round in 0..DRIFTS {
        let policies =
            Api::<NetworkPolicy>::namespaced(infra.client()?, &format!("c{}", round * size / DRIFTS));
        let repair = async {
            policies.delete("cluster-isolation", &DeleteParams::default()).await?;
            while !matches!(events.try_next().await?.context("the watch ended")?, WatchEvent::Added(_)) {}
            Ok(())
        };
        repairs.time(repair).await?;
    }
    Ok(repairs)
}
