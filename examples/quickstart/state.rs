//! A kOps cluster is created in a bucket, edited, and copied to the Kubernetes API.

use kkp_state::{
    Clientset, CopyOptions, DeleteOptions, InstanceGroup, Manifest, SecretStore, VfsContext,
    secrecy::ExposeSecret,
};
use kkp_testkit::{ControlPlane, Minio};

const NAME: &str = "shop.example.com";

pub(crate) async fn walk(plane: &ControlPlane) -> anyhow::Result<()> {
    println!("\n== kOps: create a cluster in a MinIO bucket");
    let minio = Minio::start().await?;
    let context = VfsContext::new().with_environment(minio.environment().into_iter().collect());
    let bucket = Clientset::open(&format!("s3://{}", Minio::BUCKET), &context).await?;
    print!("{}", bucket.create_manifest(&Manifest::parse(include_str!("../kops-cluster.yaml"))?).await?);
    bucket
        .secrets(&bucket.get_cluster(NAME).await?)?
        .get_or_create("admin", SecretStore::generate()?.expose_secret())
        .await?;

    let (groups, grow) = (bucket.instance_groups(NAME)?, |group: &mut InstanceGroup| {
        group.spec.max_size = group.spec.max_size.map(|size| size + 1);
        Ok(())
    });
    tokio::try_join!(groups.modify("nodes", grow), groups.modify("nodes", grow))?;
    println!(
        "two racing writers each add 1 to maxSize 3, which is now {}",
        groups.get("nodes").await?.spec.max_size.unwrap_or(0)
    );

    println!("\n== Copy it to the Kubernetes API, then delete it from the bucket");
    print!(
        "{}",
        bucket
            .copy_cluster(NAME, &Clientset::from_client(plane.client()?, &context), &CopyOptions::new())
            .await?
    );
    let plan = bucket.plan_delete(NAME, &DeleteOptions::new()).await?;
    print!("{plan}");
    Ok(bucket.delete_cluster(&plan).await?)
}
