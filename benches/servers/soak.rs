//! Twenty minutes of churn, drift and faults under every controller. Memory and descriptors must stay flat, and
//! nothing may be left.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, Node, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kkp_core::cluster::{CloudSpec, KubevirtCloudSpec};
use kkp_core::machine::ProviderConfig;
use kkp_core::{Cluster, Machine};
use kkp_kubevirt::machine::{KubevirtSpec, OperatingSystem, PrimaryDisk};
use kkp_testkit::{AnexiaSimulator, ControlPlane, Crds, Fault, Kubelet, Kubevirt, Proxy, Rule, eventually};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::child::Child;
use crate::fleet::{add_cluster, kubevirt_seed, until_reconciled};
use crate::machines::anexia_spec;

const LENGTH: Duration = Duration::from_secs(20 * 60);
/// The Clusters that stay throughout. The first has the Machines.
const RESIDENTS: usize = 20;
/// How much the last quarter may exceed the second.
const MOST_GROWTH: f64 = 1.1;

/// One server is both the infra cluster and the user cluster.
struct Site {
    seed: Client,
    infra: Client,
    infra_kubeconfig: String,
    kubelet: Kubelet,
}

pub(crate) async fn run() -> Result<()> {
    let infra = ControlPlane::start().await?;
    infra.install(&[Crds::Kubevirt, Crds::KubevirtVm, Crds::Machine]).await?;
    infra.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk}").await?;
    let (infra_proxy, infra_access) = infra.proxy().await?;
    let infra_kubeconfig = infra_access.kubeconfig();

    let seed = kubevirt_seed(RESIDENTS, |_| infra_kubeconfig.clone()).await?;
    let metadata = json!({"name": "machinecontroller-kubeconfig", "namespace": "c0"});
    seed.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"kubeconfig": infra_kubeconfig}}).to_string()).await?;
    let (seed_proxy, seed_access) = seed.proxy().await?;

    let engine = AnexiaSimulator::start().await?;
    let _kubevirt = Kubevirt::start(infra.client()?, "c0");
    let site = Site {
        seed: seed.client()?,
        infra: infra.client()?,
        infra_kubeconfig,
        kubelet: Kubelet::start(infra.client()?),
    };
    site.kubelet.join("spare", "", &[]).await?;
    let child =
        Child::start("everything", &seed_access.kubeconfig(), &[("ENGINE", engine.url().to_string())])?;
    until_reconciled(&seed).await?;

    let started = Instant::now();
    let (mut memory, mut descriptors) = (Vec::new(), Vec::new());
    while started.elapsed() < LENGTH {
        let round = memory.len();
        for proxy in [&seed_proxy, &infra_proxy, engine.proxy()] {
            disturb(proxy, round);
        }
        if round % 25 == 10 {
            infra_proxy.silence_connections();
        }
        Box::pin(site.churn(round)).await?;
        memory.push(child.present_memory()?);
        descriptors.push(f64::from(u32::try_from(child.descriptors()?)?));
    }

    site.empty().await?;
    ensure!(engine.vms().is_empty(), "an Anexia VM is left");
    println!("Soak: {} rounds, and nothing is left", memory.len());
    check_flat("MiB", &memory)?;
    check_flat("descriptors", &descriptors)
}

/// One lost reply and one error, at other requests in each round.
fn disturb(proxy: &Proxy, round: usize) {
    proxy.take_requests();
    proxy.inject(Rule::new(Fault::LoseReply).after(round % 7));
    proxy.inject(Rule::new(Fault::status(503)).after(round % 5));
}

fn check_flat(unit: &str, series: &[f64]) -> Result<()> {
    let median = |quarter: &[f64]| {
        let mut sorted = quarter.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    };
    let quarters: Vec<_> = series.chunks(series.len().div_ceil(4)).map(median).collect();
    println!("  {unit}, the median of each quarter: {quarters:.1?}");
    ensure!(quarters[3] <= quarters[1] * MOST_GROWTH, "the {unit} grow");
    Ok(())
}

impl Site {
    async fn churn(&self, round: usize) -> Result<()> {
        let disk = PrimaryDisk::new("https://images.example.com/a", "10Gi", "fast");
        let kubevirt = KubevirtSpec::new(OperatingSystem::Ubuntu, disk).with_instancetype("standard-2");
        tokio::try_join!(
            self.cluster_comes_and_goes(RESIDENTS + round),
            self.machine_comes_and_goes(format!("kubevirt-{round}"), kubevirt.into()),
            self.machine_comes_and_goes(format!("anexia-{round}"), anexia_spec().into()),
            self.drift(format!("c{}", round % RESIDENTS)),
        )?;
        Ok(())
    }

    async fn cluster_comes_and_goes(&self, number: usize) -> Result<()> {
        let block = KubevirtCloudSpec::default().with_kubeconfig(self.infra_kubeconfig.clone());
        add_cluster(&self.seed, number, CloudSpec::kubevirt("dc", block)).await?;
        let (clusters, name) = (Api::<Cluster>::all(self.seed.clone()), format!("c{number}"));
        eventually("the infra", async || clusters.get(&name).await.ok()?.status.last_provider_reconciliation)
            .await?;
        clusters.delete(&name, &DeleteParams::default()).await?;
        Ok(eventually("the Cluster to go", async || {
            clusters.get_opt(&name).await.ok()?.is_none().then_some(())
        })
        .await?)
    }

    async fn machine_comes_and_goes(&self, name: String, settings: ProviderConfig) -> Result<()> {
        let machines = Api::namespaced(self.infra.clone(), "kube-system");
        machines.create(&PostParams::default(), &Machine::new("kube-system", &name, settings)).await?;
        let address =
            eventually("an address", async || machines.get(&name).await.ok()?.status.addresses.pop()).await?;
        self.kubelet.join(&name, "", &[&address.address]).await?;
        self.kubelet.set_ready(&name, true).await?;
        self.kubelet.run_pod(&name, "default", &name, &[]).await?;
        eventually("the link", async || machines.get(&name).await.ok()?.status.node_ref).await?;
        machines.delete(&name, &DeleteParams::default()).await?;
        Ok(eventually("the Machine to go", async || {
            machines.get_opt(&name).await.ok()?.is_none().then_some(())
        })
        .await?)
    }

    async fn drift(&self, namespace: String) -> Result<()> {
        let policies = Api::<NetworkPolicy>::namespaced(self.infra.clone(), &namespace);
        policies.delete("cluster-isolation", &DeleteParams::default()).await?;
        eventually("the repair", async || policies.get("cluster-isolation").await.ok()).await?;
        Ok(())
    }

    /// Deletes every Cluster, and looks for what is left.
    async fn empty(&self) -> Result<()> {
        let all = ListParams::default();
        let vms = ApiResource::from_gvk(&GroupVersionKind::gvk("kubevirt.io", "v1", "VirtualMachine"));
        ensure!(
            Api::<DynamicObject>::all_with(self.infra.clone(), &vms).list(&all).await?.items.is_empty(),
            "a VM is left"
        );
        ensure!(
            Api::<Node>::all(self.infra.clone()).list(&all).await?.items.len() == 1,
            "a Node is left beside the spare"
        );

        let clusters = Api::<Cluster>::all(self.seed.clone());
        clusters.delete_collection(&DeleteParams::default(), &all).await?;
        eventually("no Cluster", async || clusters.list(&all).await.ok()?.items.is_empty().then_some(()))
            .await?;
        let secrets = Api::<Secret>::all(self.seed.clone()).list(&all).await?;
        let secrets: Vec<_> = secrets.iter().map(ResourceExt::name_any).collect();
        ensure!(secrets == ["machinecontroller-kubeconfig"], "Secrets are left: {secrets:?}");
        let namespaces = Api::<Namespace>::all(self.infra.clone()).list(&all).await?;
        ensure!(
            !namespaces.iter().any(|namespace| namespace.name_any().starts_with('c')),
            "an infra namespace is left"
        );
        Ok(())
    }
}
