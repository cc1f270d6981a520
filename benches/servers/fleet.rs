//! A seed with many Clusters that have inline credentials, and the mirrors that a controller makes for them.

use anyhow::{Context, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec, PreAllocatedDataVolume};
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Datacenter, Seed};
use kkp_testkit::{ControlPlane, Crds};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::measure::for_each;

/// A seed with the Clusters `c0`, `c1` and so on, each with a namespace of its name.
pub(crate) async fn seed_with(
    count: usize,
    cloud: impl Fn(usize) -> CloudSpec + Sync,
) -> Result<ControlPlane> {
    let plane = ControlPlane::start().await?;
    plane.install(&[Crds::Kkp]).await?;
    plane.create_namespace("kubermatic").await?;
    let client = plane.client()?;
    for_each(count, |number| add_cluster(&client, number, cloud(number))).await?;
    Ok(plane)
}

pub(crate) async fn add_cluster(seed: &Client, number: usize, cloud: CloudSpec) -> Result<()> {
    let name = format!("c{number}");
    let namespace: Namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
    Api::all(seed.clone()).create(&PostParams::default(), &namespace).await?;
    let mut cluster = Cluster::new(&name, "1.34.3", cloud);
    cluster.labels_mut().insert("project-id".into(), "bench".into());
    let clusters = Api::all(seed.clone());
    clusters.create(&PostParams::default(), &cluster).await?;
    let status = Patch::Merge(json!({"status": {"namespaceName": name}}));
    clusters.patch_status(&name, &PatchParams::default(), &status).await?;
    Ok(())
}

/// Like [`seed_with`], with a Seed and for KubeVirt. Each Cluster has one pre-allocated volume.
pub(crate) async fn kubevirt_seed(
    count: usize,
    kubeconfig: impl Fn(usize) -> String + Sync,
) -> Result<ControlPlane> {
    let cloud = |number| {
        let volume =
            PreAllocatedDataVolume::new("base", "https://images.example.com/a.qcow2", "10Gi", "standard");
        let block = KubevirtCloudSpec::default()
            .with_kubeconfig(kubeconfig(number))
            .with_pre_allocated_data_volumes([volume]);
        CloudSpec::kubevirt("dc", block)
    };
    let plane = seed_with(count, cloud).await?;
    let seed = Seed::new("kubermatic", "seed")
        .with_datacenter("dc", Datacenter::kubevirt(KubevirtDatacenter::default()));
    Api::namespaced(plane.client()?, "kubermatic").create(&PostParams::default(), &seed).await?;
    Ok(plane)
}

/// Waits until each Cluster has the stamp of a finished pass.
pub(crate) async fn until_reconciled(plane: &ControlPlane) -> Result<()> {
    let clusters = Api::<Cluster>::all(plane.client()?);
    let has_stamp = |cluster: &Cluster| cluster.status.last_provider_reconciliation.is_some();
    while !clusters.list(&ListParams::default()).await?.iter().all(has_stamp) {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    }
    Ok(())
}

pub(crate) fn hetzner(_number: usize) -> CloudSpec {
    CloudSpec::new("dc", "hetzner", json!({"token": "t".repeat(64)}))
}

pub(crate) async fn set_token(client: &Client, namespace: &str, name: &str, value: usize) -> Result<Secret> {
    let patch = Patch::Merge(json!({"stringData": {"token": value.to_string()}}));
    Ok(Api::namespaced(client.clone(), namespace).patch(name, &PatchParams::default(), &patch).await?)
}

/// Each write of a mirror.
pub(crate) struct Mirrors {
    client: Client,
    writes: BoxStream<'static, watcher::Result<Secret>>,
}

impl Mirrors {
    /// Waits until there are this many.
    pub(crate) async fn reach(plane: &ControlPlane, count: usize) -> Result<Self> {
        let client = plane.client()?;
        let only_mirrors = watcher::Config::default().fields("metadata.name=cloud-credentials");
        let mut writes = watcher(Api::all(client.clone()), only_mirrors).applied_objects().boxed();
        for _ in 0..count {
            writes.try_next().await?;
        }
        Ok(Self { client, writes })
    }

    /// Gives a Cluster the token `value`, and waits until its mirror has that.
    pub(crate) async fn rotate(&mut self, cluster: usize, value: usize) -> Result<()> {
        let source =
            set_token(&self.client, "kubermatic", &format!("credential-hetzner-c{cluster}"), value).await?;
        while self.writes.try_next().await?.context("the watch ended")?.data != source.data {}
        Ok(())
    }
}
