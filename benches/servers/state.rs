//! Listing a kOps store on MinIO. Each run of either side opens its connections anew, as a command does.

use anyhow::{Result, ensure};
use kkp_state::vfs::{Condition, Entry};
use kkp_state::{Clientset, Manifest, Selector, VfsContext};
use kkp_testkit::{Minio, Proxy};

use crate::child::Child;
use crate::measure::{Comparison, ROUND_TRIP, for_each};

const RUNS: usize = 7;

pub(crate) async fn run() -> Result<Vec<Comparison>> {
    let minio = Minio::start().await?;
    let (proxy, direct) = (
        Proxy::start(minio.url()).await?,
        VfsContext::new().with_environment(minio.environment().into_iter().collect()),
    );
    proxy.set_latency(ROUND_TRIP);
    let environment: Vec<_> =
        minio.environment().into_iter().chain([("S3_ENDPOINT", proxy.url().to_string())]).collect();
    let context = || VfsContext::new().with_environment(environment.iter().cloned().collect());

    let mut comparisons = Vec::new();
    for clusters in [20, 200] {
        let (url, mut comparison) = (
            format!("s3://state/fleet-{clusters}"),
            Comparison::of(format!("List {clusters} kOps clusters")),
        );
        fill(&direct, &url, clusters, 2, 47).await?;
        for _ in 0..RUNS {
            let list = async {
                Ok(Clientset::open(&url, &context())
                    .await?
                    .list_clusters(&Selector::default())
                    .await?
                    .into_complete()?)
            };
            ensure!(comparison.sdk.time(list).await?.len() == clusters);
            comparison.sdk_requests = proxy.take_requests().len();
            // kOps lists every object in the store, then reads each config. The replay parses nothing.
            let replay = async {
                let root = context().path(&url)?;
                for file in root.list_tree().await?.iter().filter(|file| file.ends_with("/config")) {
                    root.join(file)?.read().await?;
                }
                Ok(())
            };
            comparison.replay.time(replay).await?;
            comparison.replay_requests = proxy.take_requests().len();
        }
        let mut child = Child::start("list", &url, &environment)?;
        child.arrival().await?;
        proxy.take_requests();
        println!("{comparison}; {:.1} MiB", child.peak_memory()?);
        comparisons = vec![comparison];
    }

    let (url, name, mut comparison) =
        ("s3://state/groups", "c0.example.com", Comparison::of("List 100 instance groups"));
    fill(&direct, url, 1, 100, 0).await?;
    for _ in 0..RUNS {
        let list = async {
            Ok(Clientset::open(url, &context())
                .await?
                .instance_groups(name)?
                .list(&Selector::default())
                .await?
                .into_complete()?)
        };
        ensure!(comparison.sdk.time(list).await?.len() == 100);
        comparison.sdk_requests = proxy.take_requests().len();
        let replay = async {
            let cluster = context().path(url)?.join(name)?;
            cluster.join("config")?.read().await?;
            for Entry::File(group) | Entry::Folder(group) in cluster.join("instancegroup")?.list().await? {
                cluster.join(&format!("instancegroup/{group}"))?.read().await?;
            }
            Ok(())
        };
        comparison.replay.time(replay).await?;
        comparison.replay_requests = proxy.take_requests().len();
    }
    println!("{comparison}");
    comparisons.push(comparison);
    Ok(comparisons)
}

pub(crate) async fn fill(
    context: &VfsContext,
    url: &str,
    clusters: usize,
    groups: usize,
    backups: usize,
) -> Result<()> {
    let (store, manifest) = (
        Clientset::open(url, context).await?,
        Manifest::parse(include_str!("../../examples/kops-cluster.yaml"))?,
    );
    let add = async |number: usize| {
        let (name, mut cluster, mut group) = (
            format!("c{number}.example.com"),
            manifest.clusters[0].clone(),
            manifest.instance_groups[1].clone(),
        );
        cluster.metadata.name = Some(name.clone());
        store.create_cluster(&cluster).await?;
        for number in 0..groups {
            (group.metadata.name, group.metadata.labels) = (Some(format!("nodes-{number}")), None);
            store.instance_groups(&name)?.create(&group).await?;
        }
        for number in 0..backups {
            context
                .path(url)?
                .join(&format!("{name}/backups/etcd/main/{number}.gz"))?
                .write(b"backup", Condition::Always)
                .await?;
        }
        Ok(())
    };
    for_each(clusters, add).await
}
