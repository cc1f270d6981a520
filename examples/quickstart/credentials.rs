//! The credentials controller moves an inline token into a Secret and mirrors it.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::Cluster;
use kkp_core::cluster::CloudSpec;
use kkp_credentials::{CredentialResolver, CredentialsController, MIRROR_NAME};
use kkp_testkit::{ControlPlane, eventually};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

pub(crate) async fn walk(plane: &ControlPlane) -> anyhow::Result<()> {
    println!("\n== Credentials: a Cluster with an inline Hetzner token");
    let client = plane.client()?;
    let (clusters, mirrors) =
        (Api::<Cluster>::all(client.clone()), Api::<Secret>::namespaced(client.clone(), "cluster-shop"));
    let mut cluster =
        Cluster::new("shop", "1.34.3", CloudSpec::new("hetzner-dc", "hetzner", json!({"token": "made-up"})));
    cluster.labels_mut().insert("project-id".into(), "demo".into());
    clusters.create(&PostParams::default(), &cluster).await?;
    plane.create_namespace("cluster-shop").await?;
    clusters
        .patch_status(
            "shop",
            &PatchParams::default(),
            &Patch::Merge(json!({"status": {"namespaceName": "cluster-shop"}})),
        )
        .await?;

    let controller = CredentialsController::new(client.clone());
    tokio::select! {
        ended = controller.run(std::future::pending()) => ended?,
        mirror = eventually("the mirror", async || mirrors.get(MIRROR_NAME).await.ok()) => drop(mirror?),
    }

    let cluster = clusters.get("shop").await?;
    println!("spec.cloud.hetzner is now {}", cluster.spec.cloud.extra["hetzner"]);
    println!("mirrored to Secret cluster-shop/{}", mirrors.get(MIRROR_NAME).await?.name_any());
    println!("resolves to {:?}", CredentialResolver::new(client).resolve(&cluster).await?);
    Ok(())
}
