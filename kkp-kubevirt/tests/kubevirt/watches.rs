//! Repair by watch, under the cloud controller and under a controller of one's own.

use std::future::pending;

use futures::StreamExt;
use kkp_core::runtime::{CloudController, ControllerOptions};
use kkp_core::{CloudContext, CloudProvider, Cluster, Progress, Reconciled, Result, Wakeups, async_trait};
use kkp_kubevirt::{CSI_SECRET_NAME, KubevirtProvider};
use kkp_testkit::{ControlPlane, Crds, Fault, Proxy, Rule, Verb, eventually};
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;
use tokio::task::JoinSet;

use crate::fixture::{FIRST_RBAC, Fixture, RBAC, limited_kubeconfig, seed_plane, signs_in};

/// A user's provider that knows nothing of wake-ups.
struct Wrapper(KubevirtProvider);

#[async_trait]
impl CloudProvider for Wrapper {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn validate(&self, context: &CloudContext, cluster: &Cluster) -> Result<()> {
        self.0.validate(context, cluster).await
    }

    async fn reconcile(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        self.0.reconcile(context, cluster).await
    }
}

/// Runs a controller for these Clusters alone, with the first one's datacenter, until all are up.
async fn control(fleet: &[&Fixture], provider: impl CloudProvider + 'static) -> JoinSet<Result<()>> {
    let first = fleet[0];
    first.add_seed().await;
    for f in fleet {
        f.patch(json!({"metadata": {"labels": {"worker-name": first.name}}})).await;
    }
    let controller = CloudController::new(first.seed.clone(), "kubermatic", &first.name)
        .with_provider(provider)
        .with_options(ControllerOptions::new().with_worker_name(&first.name));
    let mut running = JoinSet::new();
    running.spawn(async move { controller.run(pending()).await });
    for f in fleet {
        let is_up = async || {
            f.cluster().await.status.extended_health.cloud_provider_infrastructure == "HealthStatusUp"
        };
        eventually("the Cluster to be up", async || is_up().await.then_some(())).await.unwrap();
    }
    running
}

fn provider(f: &Fixture) -> KubevirtProvider {
    KubevirtProvider::new(f.seed.clone())
}

async fn is_repaired_after_deletion(f: &Fixture, kind: &str, name: &str) {
    f.api(kind).delete(name, &DeleteParams::default()).await.unwrap();
    eventually(&format!("{kind} {name}"), async || f.api(kind).get(name).await.ok()).await.unwrap();
}

/// Reconciles until a pass sends nothing through the proxy.
async fn until_quiet(f: &Fixture, context: &CloudContext, proxy: &Proxy) -> Reconciled {
    let pass = async || {
        proxy.take_requests();
        let done = f.provider.reconcile(context, &f.cluster().await).await.ok()?.done()?;
        proxy.requests().is_empty().then_some(done)
    };
    eventually("a pass without requests", pass).await.unwrap()
}

#[tokio::test]
async fn each_kind_is_repaired_through_a_wrapper_and_under_the_shipped_rights() {
    let f = Fixture::new("watched").await;
    let (_proxy, kubeconfig) = limited_kubeconfig(RBAC, "watcher", None).await;
    f.use_kubeconfig(&kubeconfig).await;
    let _running = control(&[&f], Wrapper(provider(&f))).await;
    let objects = f.objects().await;
    for (kind, name) in [
        ("NetworkPolicy", "cluster-isolation"),
        ("Role", "kubevirt-csi"),
        ("RoleBinding", "kubevirt-csi"),
        ("VirtualMachineInstancetype", "standard-4"),
        ("VirtualMachinePreference", "sockets-advantage"),
        ("DataVolume", "base"),
    ] {
        is_repaired_after_deletion(&f, kind, name).await;
    }
    f.edit(
        "NetworkPolicy",
        "cluster-isolation",
        json!({"metadata": {"labels": null}, "spec": {"egress": [{}]}}),
    )
    .await;
    let leaked = f.csi_token().await;
    f.api("Secret").delete("kubevirt-csi", &DeleteParams::default()).await.unwrap();
    eventually("a new token", async || (f.csi_token().await != leaked).then_some(())).await.unwrap();
    assert!(signs_in(&f.csi_token().await).await);
    eventually("the policy", async || (f.objects().await == objects).then_some(())).await.unwrap();
}

#[tokio::test]
async fn many_clusters_share_few_watches_which_wake_only_the_one_concerned_and_end_with_the_last() {
    let mut fleet = Vec::new();
    let (proxy, access) = ControlPlane::shared().await.unwrap().proxy().await.unwrap();
    for number in 0..6 {
        let f = Fixture::new(&format!("fleet-{number}")).await;
        f.use_kubeconfig(&access.kubeconfig()).await;
        f.reconcile().await;
        fleet.push(f);
    }
    for f in &fleet {
        f.provider.forget(&f.name);
    }
    proxy.take_requests();
    let mut wakeups = Wakeups::new();
    let context = fleet[0].context().with_wake_handle(wakeups.handle());
    let provider = provider(&fleet[0]);
    for f in &fleet {
        provider.reconcile(&context, &f.cluster().await).await.unwrap().done().unwrap();
    }
    let seen = proxy.take_requests();
    assert_eq!((seen.count(Verb::List), seen.count(Verb::Get), seen.writes().len()), (27, 0, 0));

    fleet[4].api("NetworkPolicy").delete("monitoring", &DeleteParams::default()).await.unwrap();
    // The first two were woken when their own watches gave way to the shared ones.
    let mut later =
        wakeups.by_ref().filter(|woken| std::future::ready(!["fleet-0", "fleet-1"].contains(&&*woken.name)));
    assert_eq!(later.next().await.unwrap().name, "fleet-4");
    for f in &fleet {
        provider.forget(&f.name);
    }
    eventually("the connections to close", async || (proxy.open_connections() == 0).then_some(()))
        .await
        .unwrap();
}

#[tokio::test]
async fn namespaced_mode_watches_with_a_namespaces_rights_alone() {
    let mut f = Fixture::new("confined").await;
    f.namespace = "confined-pool".into();
    f.datacenter["namespacedMode"] = json!({"enabled": true, "name": "confined-pool"});
    let (proxy, kubeconfig) = limited_kubeconfig(RBAC, "confined", Some("confined-pool")).await;
    f.use_kubeconfig(&kubeconfig).await;
    eventually("the rights", async || f.try_reconcile().await.ok()).await.unwrap();
    let mut wakeups = Wakeups::new();
    let context = f.context().with_wake_handle(wakeups.handle());
    assert_eq!(until_quiet(&f, &context, &proxy).await.warnings, []);
    f.api("NetworkPolicy").delete("monitoring", &DeleteParams::default()).await.unwrap();
    assert_eq!(wakeups.next().await.unwrap().name, "confined");
}

#[tokio::test]
async fn without_the_right_to_watch_it_works_and_says_so_once() {
    let f = Fixture::new("unwatched").await;
    let (_proxy, kubeconfig) = limited_kubeconfig(FIRST_RBAC, "unwatched", None).await;
    f.use_kubeconfig(&kubeconfig).await;
    eventually("the rights", async || f.try_reconcile().await.ok()).await.unwrap();
    let context = f.context().with_wake_handle(Wakeups::new().handle());
    let pass = async || f.provider.reconcile(&context, &f.cluster().await).await.unwrap().done().unwrap();
    let warning = eventually("the warning", async || pass().await.warnings.pop()).await.unwrap();
    assert!(
        warning.message.contains("networkpolicies") && warning.message.contains("may not"),
        "{warning:?}"
    );
    f.api("NetworkPolicy").delete("monitoring", &DeleteParams::default()).await.unwrap();
    let next = pass().await;
    assert_eq!((next.report.writes().count(), next.warnings.len()), (1, 0));
}

#[tokio::test]
async fn watches_follow_a_new_kubeconfig_outlive_errors_and_see_a_late_crd() {
    let infra = ControlPlane::start().await.unwrap();
    let f = Fixture::on(&infra, "late").await;
    let _running = control(&[&f], provider(&f)).await;
    seed_plane().await.event("late", "Warning MissingCRD: no DataVolume").await.unwrap();
    infra.install(&[Crds::Kubevirt]).await.unwrap();
    eventually("the volume", async || f.api("DataVolume").get("base").await.ok()).await.unwrap();

    let (second, access) = infra.proxy().await.unwrap();
    second.inject(Rule::new(Fault::status(503)).matching(|request| request.verb == Verb::Watch).times(20));
    f.use_kubeconfig(&access.kubeconfig()).await;
    let is_closed = async || (f.infra_proxy.open_connections() == 0).then_some(());
    eventually("the old connection to close", is_closed).await.unwrap();
    is_repaired_after_deletion(&f, "NetworkPolicy", "cluster-isolation").await;
}

#[tokio::test]
async fn a_writer_that_disagrees_is_named_and_answered_ever_more_slowly() {
    let f = Fixture::new("contested").await;
    let _running = control(&[&f], provider(&f)).await;
    let rival = PatchParams { field_manager: Some("newer-kkp".into()), ..PatchParams::default() };
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let role = Patch::Merge(json!({"rules": [rule]}));
    let secret = Patch::Merge(json!({"stringData": {"kubeconfig": "theirs"}}));
    let fight = async || {
        f.api("Role").patch("kubevirt-csi", &rival, &role).await.unwrap();
        f.seed_secrets().patch(CSI_SECRET_NAME, &rival, &secret).await.unwrap();
        let events = seed_plane().await.events("contested").await.unwrap();
        let names = |kind| {
            events.iter().any(|event| event.contains(kind) && event.contains("field manager newer-kkp"))
        };
        (names("Contested: Role") && names("Contested: Secret")).then_some(())
    };
    eventually("both events", fight).await.unwrap();
    let role_writes = f.infra_proxy.requests().iter().filter(|request| request.verb == Verb::Patch).count();
    assert!(role_writes < 8, "{role_writes}");
    let is_right = async || (f.objects().await["Role/kubevirt-csi"]["rules"][6].is_object()).then_some(());
    eventually("the last word", is_right).await.unwrap();
}

#[tokio::test]
async fn a_rotation_that_the_source_announces_reaches_the_infra_client() {
    let f = Fixture::new("announced").await;
    let plane = ControlPlane::shared().await.unwrap();
    let vault = kkp_credentials::MemorySecrets::new();
    vault.insert("kubermatic", "infra", [("kubeConfig", plane.access().kubeconfig())]);
    let reference = json!({"namespace": "kubermatic", "name": "infra"});
    f.patch(
        json!({"spec": {"cloud": {"kubevirt": {"kubeconfig": null, "credentialsReference": reference}}}}),
    )
    .await;
    let _running = control(&[&f], Wrapper(KubevirtProvider::new(vault.clone()))).await;

    let (proxy, rotated) = plane.proxy().await.unwrap();
    vault.insert("kubermatic", "infra", [("kubeConfig", rotated.kubeconfig())]);
    eventually("the new client", async || (proxy.requests().count(Verb::Watch) > 0).then_some(()))
        .await
        .unwrap();
}
