//! How soon a Node is linked, what KubeVirt Machines cost, and what idle user clusters cost.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use kkp_core::Machine;
use kkp_kubevirt::machine::{KubevirtSpec, OperatingSystem, PrimaryDisk};
use kkp_testkit::{ControlPlane, Crds, Kubelet, Kubevirt, Verb, eventually};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::child::Child;
use crate::fleet::{hetzner, seed_with};
use crate::measure::{Samples, for_each};

const USER_CLUSTERS: usize = 100;

pub(crate) async fn run() -> Result<()> {
    kubevirt_machines().await?;
    idle_user_clusters().await
}

/// Waits until this many Machines are as `holds` says.
pub(crate) async fn until(
    machines: &Api<Machine>,
    count: usize,
    holds: impl Fn(&Machine) -> bool + Sync,
) -> Result<()> {
    let mut events = pin!(watcher(machines.clone(), watcher::Config::default()).applied_objects());
    let mut reached = BTreeSet::new();
    while reached.len() < count {
        let machine = events.try_next().await?.context("the watch ended")?;
        reached.extend(holds(&machine).then(|| machine.name_any()));
    }
    Ok(())
}

pub(crate) async fn delete_all(machines: &Api<Machine>) -> Result<()> {
    machines.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
    let none_left = async || machines.list(&ListParams::default()).await.ok()?.items.is_empty().then_some(());
    Ok(eventually("no Machine", none_left).await?)
}

async fn kubevirt_machines() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.install(&[Crds::Machine, Crds::Kubevirt, Crds::KubevirtVm]).await?;
    plane.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk}").await?;
    let size = json!({"cpu": {"guest": 2}, "memory": {"guest": "8Gi"}});
    let metadata = json!({"name": "small", "namespace": "default"});
    plane.apply(&json!({"apiVersion": "instancetype.kubevirt.io/v1beta1", "kind": "VirtualMachineInstancetype", "metadata": metadata, "spec": size}).to_string()).await?;
    let client = plane.client()?;
    let kubevirt = Kubevirt::start(client.clone(), "default");
    kubevirt.set_boot_time(Duration::from_secs(2));
    let (proxy, access) = plane.proxy().await?;
    let _child = Child::start(
        "kubevirt-machines",
        &plane.access().kubeconfig(),
        &[("KUBEVIRT_KUBECONFIG", access.kubeconfig())],
    )?;
    let machines = Api::<Machine>::namespaced(client.clone(), "default");
    let spec = KubevirtSpec::new(
        OperatingSystem::Ubuntu,
        PrimaryDisk::new("https://images.example.com/a", "10Gi", "fast"),
    )
    .with_instancetype("small");
    // Each round has names of its own, since a namesake's leftover Secret costs three more requests.
    let build = async |round: &str, count| {
        let add = async |number| {
            let machine = Machine::new("default", format!("{round}-{number}"), spec.clone().into());
            Ok(machines.create(&PostParams::default(), &machine).await.map(drop)?)
        };
        for_each(count, &add).await?;
        until(&machines, count, |machine| !machine.status.addresses.is_empty()).await
    };

    let mut alone = None;
    for count in [1, 50] {
        let mut samples = Samples::default();
        let mut requests = 0;
        for round in 0..5 {
            proxy.take_requests();
            samples.time(build(&format!("m{count}-{round}"), count)).await?;
            let seen = proxy.take_requests();
            requests = requests.max(seen.len() - seen.count(Verb::List) - seen.count(Verb::Watch));
            delete_all(&machines).await?;
        }
        let ratio = samples.median() / *alone.get_or_insert(samples.median());
        println!(
            "KubeVirt Machines, {count} at once: {ratio:.2}x the time of one. {samples}; at most {requests} infra requests besides the watches"
        );
    }

    build("m", 50).await?;
    let kubelet = Kubelet::start(client);
    let mut links = Samples::default();
    for name in (0..50).map(|number| format!("m-{number}")) {
        let link = async {
            kubelet.join(&name, &format!("kubevirt://{name}"), &[]).await?;
            Ok(eventually("the link", async || machines.get(&name).await.ok()?.status.node_ref).await?)
        };
        links.time(link).await?;
        kubelet.set_ready(&name, true).await?;
    }
    proxy.take_requests();
    tokio::time::sleep(Duration::from_secs(30)).await;
    println!(
        "A Node is linked after {links}; 50 Ready Machines make {} infra requests in 30 s",
        proxy.requests().len()
    );
    Ok(())
}

async fn idle_user_clusters() -> Result<()> {
    let seed = seed_with(USER_CLUSTERS, hetzner).await?;
    let user_cluster = ControlPlane::start().await?;
    user_cluster.install(&[Crds::Machine]).await?;
    let (proxy, access) = user_cluster.proxy().await?;
    let publish = async |number| {
        let metadata = json!({"name": "machinecontroller-kubeconfig", "namespace": format!("c{number}")});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"kubeconfig": access.kubeconfig()}});
        Ok(seed.apply(&secret.to_string()).await?)
    };
    for_each(USER_CLUSTERS, publish).await?;
    let child = Child::start("user-clusters", &seed.access().kubeconfig(), &[])?;
    eventually("all watches", async || {
        (proxy.requests().count(Verb::Watch) >= 2 * USER_CLUSTERS).then_some(())
    })
    .await?;
    tokio::time::sleep(Duration::from_secs(20)).await;
    println!(
        "{USER_CLUSTERS} idle user clusters: {} connections, {:.1} MiB",
        proxy.open_connections(),
        child.peak_memory()?
    );
    Ok(())
}
