//! Writing to a kOps store on MinIO, beside reading the same objects. Each run opens its connections anew.

use anyhow::{Result, ensure};
use kkp_state::vfs::Condition;
use kkp_state::{Clientset, ClusterScope, CopyOptions, Edit, Manifest, Selector, VfsContext};
use kkp_testkit::{Minio, Proxy};

use crate::child::Child;
use crate::measure::{ROUND_TRIP, Samples, for_each};
use crate::state::fill;

const RUNS: i32 = 5;
const NAME: &str = "shop.example.com";
const MANIFEST: &str = include_str!("../../examples/kops-cluster.yaml");

struct Bucket {
    direct: VfsContext,
    through_proxy: Vec<(&'static str, String)>,
}

impl Bucket {
    async fn open(&self, prefix: &str) -> kkp_state::Result<Clientset> {
        let context = VfsContext::new().with_environment(self.through_proxy.iter().cloned().collect());
        Clientset::open(&format!("s3://state/{prefix}"), &context).await
    }
}

pub(crate) async fn run() -> Result<()> {
    let minio = Minio::start().await?;
    let proxy = Proxy::start(minio.url()).await?;
    proxy.set_latency(ROUND_TRIP);
    let bucket = Bucket {
        direct: VfsContext::new().with_environment(minio.environment().into_iter().collect()),
        through_proxy: minio
            .environment()
            .into_iter()
            .chain([("S3_ENDPOINT", proxy.url().to_string())])
            .collect(),
    };
    large_cluster(&bucket).await?;
    fleet(&bucket).await?;
    backups(&bucket, &minio).await?;
    bundles().await
}

fn print_beside(base: &Samples, others: &[(&str, &Samples)]) {
    for (work, samples) in others {
        println!("  {work}: {:.1}x, {samples}", samples.median() / base.median());
    }
}

fn with_groups(max_size: i32) -> Result<Manifest> {
    let mut manifest = Manifest::parse(MANIFEST)?;
    manifest.clusters[0].spec.channel = format!("channel-{max_size}");
    let nodes = manifest.instance_groups.remove(1);
    for number in 1..100 {
        let mut group = nodes.clone();
        group.metadata.name = Some(format!("nodes-{number}"));
        group.spec.max_size = Some(max_size);
        manifest.instance_groups.push(group);
    }
    Ok(manifest)
}

async fn large_cluster(bucket: &Bucket) -> Result<()> {
    let [mut read, mut create, mut replace, mut copy] = std::array::from_fn(|_| Samples::default());
    let first = with_groups(1)?;
    let second = with_groups(2)?;
    for run in 0..RUNS {
        let prefix = format!("large-{run}");
        create.time(async { Ok(bucket.open(&prefix).await?.create_manifest(&first).await?) }).await?;
        let reading = async {
            let store = bucket.open(&prefix).await?;
            store.get_cluster(NAME).await?;
            Ok(store.instance_groups(NAME)?.list(&Selector::default()).await?.items.len())
        };
        ensure!(read.time(reading).await? == 100);
        let replaced =
            replace.time(async { Ok(bucket.open(&prefix).await?.replace_manifest(&second).await?) }).await?;
        ensure!(replaced.writes().count() == 100);
        let to = bucket.open(&format!("copy-{run}")).await?;
        copy.time(async {
            Ok(bucket.open(&prefix).await?.copy_cluster(NAME, &to, &CopyOptions::new()).await?)
        })
        .await?;
    }
    println!("Read a kOps cluster with 100 groups: {read}");
    print_beside(&read, &[("create", &create), ("replace", &replace), ("copy", &copy)]);
    Ok(())
}

async fn fleet(bucket: &Bucket) -> Result<()> {
    let [mut list, mut planning, mut applying] = std::array::from_fn(|_| Samples::default());
    fill(&bucket.direct, "s3://state/edited", 200, 0, 0).await?;
    for run in 0..RUNS {
        list.time(async { Ok(bucket.open("edited").await?.list_clusters(&Selector::default()).await?) })
            .await?
            .into_complete()?;
        let store = bucket.open("edited").await?;
        let edits = [Edit::set("spec.kubelet.maxPods", (90 + run).to_string())?];
        let plan = planning.time(async { Ok(store.plan_edits(&ClusterScope::all(), &edits).await?) }).await?;
        let report = applying.time(async { Ok(store.apply_plan(&plan).await.into_complete()?) }).await?;
        ensure!(report.writes().count() == 200);
    }
    println!("List 200 kOps clusters: {list}");
    print_beside(&list, &[("plan one edit", &planning), ("apply it", &applying)]);
    Ok(())
}

async fn backups(bucket: &Bucket, minio: &Minio) -> Result<()> {
    let url = "s3://state/backed-up";
    fill(&bucket.direct, url, 1, 2, 0).await?;
    let folder = bucket.direct.path(&format!("{url}/c0.example.com/backups/etcd/main"))?;
    let write = async |number| {
        folder
            .join(&format!("2026-01-01T00:00:00Z-{number:06}/etcd.backup.gz"))?
            .write(b"", Condition::Always)
            .await?;
        Ok(())
    };
    for_each(30_000, write).await?;
    let mut child = Child::start("delete", url, &minio.environment())?;
    child.arrival().await?;
    ensure!(folder.list().await?.is_empty());
    println!("Delete a kOps cluster with 30,000 backups: {:.1} MiB", child.peak_memory()?);
    Ok(())
}

async fn bundles() -> Result<()> {
    let ordinary = Manifest::parse(MANIFEST)?.to_yaml() + "\n---\n";
    for (work, piece, mib, loads) in [
        ("Load 28 MiB of manifests", &*ordinary, 28, true),
        ("Refuse 31 MiB of dense YAML", "- {a: 0}\n", 31, false),
    ] {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, piece.repeat((mib << 20) / piece.len()))?;
        let mut child = Child::start("parse", &file.path().to_string_lossy(), &[])?;
        let mut took = Samples::default();
        ensure!(took.time(child.arrival()).await? == loads.to_string());
        println!("{work}: {:.0} ms, {:.0} MiB", took.median(), child.peak_memory()?);
    }
    Ok(())
}
