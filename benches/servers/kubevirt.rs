//! A KubeVirt reconcile with its CSI Secret. The seed is near, and the infra cluster 20 ms away.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec, PreAllocatedDataVolume};
use kkp_core::ensure::{Desired, Ensurer};
use kkp_kubevirt::{CloudContext, CloudProvider, Cluster, Datacenter, KubevirtProvider};
use kkp_testkit::ControlPlane;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;

use crate::measure::{Comparison, ROUND_TRIP};

const RUNS: usize = 9;

pub(crate) async fn run() -> Result<Vec<Comparison>> {
    let (plane, seed_plane) = (ControlPlane::start().await?, ControlPlane::start().await?);
    plane.install(&[kkp_testkit::Crds::Kubevirt]).await?;
    seed_plane.install(&[kkp_testkit::Crds::Kkp]).await?;
    let ((proxy, access), seed) = (plane.proxy().await?, seed_plane.client()?);
    proxy.set_latency(ROUND_TRIP);
    let policy = json!({"name": "allow-monitoring", "spec": {"podSelector": {}, "ingress": [{"ports": [{"port": 9100}]}]}});
    let datacenter: Datacenter =
        serde_json::from_value(json!({"spec": {"kubevirt": {"customNetworkPolicies": [policy]}}}))?;
    let (context, clusters) =
        (CloudContext::new(seed.clone(), datacenter.clone()), Api::<Cluster>::all(seed.clone()));
    let add = async |name: String| {
        let volume =
            PreAllocatedDataVolume::new("base", "https://images.example.com/a.qcow2", "10Gi", "standard");
        let block = KubevirtCloudSpec::default()
            .with_kubeconfig(access.kubeconfig())
            .with_pre_allocated_data_volumes([volume]);
        seed_plane.create_namespace(&name).await?;
        clusters
            .create(&PostParams::default(), &Cluster::new(&name, "1.34.3", CloudSpec::kubevirt("dc", block)))
            .await?;
        let status =
            Patch::Merge(json!({"status": {"namespaceName": name, "address": {"ip": "192.0.2.10"}}}));
        anyhow::Ok(clusters.patch_status(&name, &PatchParams::default(), &status).await?)
    };

    let mut comparisons = Vec::new();
    for is_warm in [false, true] {
        let suffix = if is_warm { "" } else { ", new connections" };
        let mut pair = ["First KubeVirt reconcile", "Unchanged KubeVirt reconcile"]
            .map(|work| Comparison::of(format!("{work}{suffix}")));
        let (mut provider, mut client) = (KubevirtProvider::new(seed.clone()), access.client()?);
        // The first round only warms the servers and the connections.
        for round in 0..=RUNS {
            let mut cluster = add(format!("sdk-{is_warm}-{round}")).await?;
            let replayed = provider
                .desired(&datacenter, &add(format!("replay-{is_warm}-{round}")).await?)?
                .done()
                .context("no namespace")?;
            for (comparison, is_first) in pair.iter_mut().zip([true, false]) {
                if !is_warm {
                    (provider, client) = (KubevirtProvider::new(seed.clone()), access.client()?);
                }
                let mut warm_up = Comparison::default();
                let comparison = if round == 0 { &mut warm_up } else { comparison };
                let pass = async { provider.reconcile(&context, &cluster).await?.done().context("it waits") };
                let connections_before = proxy.accepted_connections();
                cluster = comparison.sdk.time(pass).await?.cluster;
                ensure!(
                    proxy.accepted_connections() - connections_before <= 1,
                    "a pass needs one handshake at most"
                );
                let seen = proxy.take_requests();
                ensure!(is_first || seen.writes().is_empty());
                comparison.sdk_requests = seen.len();
                comparison.replay.time(replay(&client, &replayed, is_first)).await?;
                comparison.replay_requests = proxy.take_requests().len();
            }
        }
        println!("{}\n{}", pair[0], pair[1]);
        comparisons = pair.into();
    }
    Ok(comparisons)
}

/// KKP's infra requests. Its writes to the seed are left out, though the SDK's are timed.
async fn replay(client: &Client, objects: &[Desired], is_first: bool) -> Result<()> {
    let (infra, namespace) = (Ensurer::new(client.clone()), objects[0].name());
    let of = |kinds: &'static [&str]| {
        objects.iter().filter(move |object| kinds.contains(&object.resource().kind.as_str()))
    };
    let account = of(&["ServiceAccount"]).next().context("no account")?;
    let annotations = json!({"kubernetes.io/service-account.name": "kubevirt-csi"});
    let token = json!({"metadata": {"name": "kubevirt-csi", "namespace": namespace, "annotations": annotations}, "type": "kubernetes.io/service-account-token"});
    let token = Desired::new(&serde_json::from_value::<Secret>(token)?);
    let discover = async || {
        client.list_core_api_versions().await?;
        client.list_api_groups().await
    };
    let ensure = async |object: &Desired| {
        if infra.read(object).await?.is_none() {
            infra.converge(object, None).await?;
            infra.read(object).await?;
        }
        anyhow::Ok(())
    };

    discover().await?;
    for object in of(&["Namespace", "Role", "RoleBinding", "ServiceAccount"]).chain([account, &token]) {
        ensure(object).await?;
    }
    for object in
        of(&["VirtualMachineInstancetype", "VirtualMachinePreference"]).chain(of(&["NetworkPolicy"]))
    {
        ensure(object).await?;
    }
    discover().await?;
    for object in [account, account, &token] {
        infra.read(object).await?;
    }
    if is_first {
        let overwrite =
            Patch::Merge(json!({"metadata": {"annotations": {"kubernetes.io/service-account.uid": null}}}));
        Api::<Secret>::namespaced(client.clone(), namespace)
            .patch("kubevirt-csi", &PatchParams::default(), &overwrite)
            .await?;
        infra.read(&token).await?;
    }
    infra.read(account).await?;
    infra.read(&token).await?;
    Ok(())
}
