//! A kOps cluster in a bucket: a typo is caught, a plan applied, and two writers race.

use anyhow::Result;
use kkp_state::{Clientset, ClusterScope, CopyOptions, InstanceGroup, Manifest, VfsContext};
use kkp_testkit::{ControlPlane, Minio};

const NAME: &str = "shop.example.com";
const MANIFEST: &str = include_str!("../kops-cluster.yaml");

pub(crate) async fn walk(plane: &ControlPlane) -> Result<()> {
    println!("\n== A kOps cluster is created in a MinIO bucket");
    for warning in Manifest::parse(MANIFEST.replace("maxSize: 3", "maxSzie: 3"))?.validate()? {
        println!("typo caught: {warning}");
    }
    let minio = Minio::start().await?;
    let context = VfsContext::new().with_environment(minio.environment().into_iter().collect());
    let bucket = Clientset::open(&format!("s3://{}", Minio::BUCKET), &context).await?;
    print!("{}", bucket.create_manifest(&Manifest::parse(MANIFEST)?).await?);

    println!("\n== A change is planned, and applied");
    let edits = ["spec.machineType=m7i.large".parse()?];
    let plan = bucket.plan_group_edits(&ClusterScope::all(), "nodes", &edits).await?;
    print!("{plan}");
    bucket.apply_plan(&plan).await.into_complete()?;
    let groups = bucket.instance_groups(NAME)?;
    println!(
        "plan applied: the group nodes has machineType {}",
        groups.get("nodes").await?.spec.machine_type
    );

    let grow = |group: &mut InstanceGroup| {
        group.spec.max_size = group.spec.max_size.map(|size| size + 1);
        Ok(())
    };
    tokio::try_join!(groups.modify("nodes", grow), groups.modify("nodes", grow))?;
    let size = groups.get("nodes").await?.spec.max_size.unwrap_or_default();
    println!("two racing writers each add 1 to maxSize 3, which is now {size}");

    println!("\n== The cluster is copied to the Kubernetes API");
    let api = Clientset::from_client(plane.client()?, &context);
    print!("{}", bucket.copy_cluster(NAME, &api, &CopyOptions::new()).await?);
    Ok(())
}
