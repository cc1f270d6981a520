//! The cloud controller, with a provider that writes down its calls.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kkp_core::cluster::{CloudSpec, ClusterCondition, CredentialsReference};
use kkp_core::runtime::{CloudController, ControllerOptions, Readiness};
use kkp_core::{
    Change, CloudContext, CloudProvider, Cluster, Error, Outcome, Progress, Reconciled, Report, Result,
    Warning, async_trait, finalizers,
};
use kkp_testkit::{ControlPlane, Proxy, Verb, eventually};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

const FINALIZER: &str = "example.com/fake";

/// Writes down each call. It hangs for Clusters in the datacenter `hung`, until it is notified.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>, Arc<Notify>);

impl Recorder {
    fn note(&self, call: &str, cluster: Cluster) -> Progress<Reconciled> {
        self.0.lock().unwrap().push(format!("{call} {}", cluster.name_any()));
        Progress::Done(Reconciled::new(cluster, Report::new()))
    }
}

#[async_trait]
impl CloudProvider for Recorder {
    fn name(&self) -> &'static str {
        "fake"
    }

    async fn validate(&self, _: &CloudContext, cluster: &Cluster) -> Result<()> {
        if cluster.spec.human_readable_name == "invalid" {
            Err(Error::invalid("the name is invalid"))
        } else {
            Ok(())
        }
    }

    async fn initialize(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        if cluster.spec.cloud.dc == "hung" {
            drop(self.note("hang", cluster.clone()));
            self.1.notified().await;
        }
        Ok(self.note(
            "initialize",
            context.updater().update(cluster, |live| finalizers::add(live, FINALIZER)).await?,
        ))
    }

    fn reconciles_periodically(&self) -> bool {
        true
    }

    async fn reconcile(&self, _: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let noted = self.note("reconcile", cluster.clone());
        if cluster.spec.human_readable_name != "drifted" {
            return Ok(noted);
        }
        let report = Report::from_iter([Change::new("DataVolume", None, "base", Outcome::Drifted)]);
        let done =
            Reconciled::new(cluster.clone(), report).with_warning(Warning::new("MissingCRD", "none is made"));
        Ok(Progress::Done(done.with_next_pass_after(Duration::from_millis(50))))
    }

    async fn clean_up(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        Ok(self.note(
            "clean_up",
            context.updater().update(cluster, |live| finalizers::remove(live, FINALIZER)).await?,
        ))
    }

    fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        vec![CredentialsReference::new(&cluster.labels()["worker-name"], "login")]
    }

    fn forget(&self, cluster: &str) {
        self.0.lock().unwrap().push(format!("forget {cluster}"));
    }
}

/// A controller whose worker name and namespace are `name`.
struct Shard {
    name: &'static str,
    plane: &'static ControlPlane,
    proxy: Proxy,
    calls: Recorder,
    clusters: Api<Cluster>,
    running: JoinSet<Result<()>>,
    stop: Arc<Notify>,
}

impl Shard {
    async fn start(name: &'static str) -> Self {
        Self::start_with(name, ControllerOptions::new()).await
    }

    async fn start_with(name: &'static str, options: ControllerOptions) -> Self {
        let (plane, calls, readiness) =
            (ControlPlane::shared().await.unwrap(), Recorder::default(), Readiness::new());
        let ((proxy, access), mut running) = (plane.proxy().await.unwrap(), JoinSet::new());
        plane.create_namespace(name).await.unwrap();
        Self::seed(plane, name, json!({"dc": {"spec": {}}, "hung": {"spec": {}}})).await;
        let options = options.with_worker_name(name).with_workers(2).with_readiness(readiness.clone());
        let controller = CloudController::new(access.client().unwrap(), name, "seed")
            .with_provider(Box::new(Arc::new(calls.clone())) as Box<dyn CloudProvider>)
            .with_options(options);
        let stop = Arc::new(Notify::new());
        let stopped = stop.clone().notified_owned();
        running.spawn(async move { controller.run(stopped).await });
        eventually("readiness", async || readiness.is_ready().then_some(())).await.unwrap();
        Self { name, plane, proxy, calls, clusters: Api::all(plane.client().unwrap()), running, stop }
    }

    async fn seed(plane: &ControlPlane, namespace: &str, datacenters: Value) {
        let seed = json!({"apiVersion": "kubermatic.k8c.io/v1", "kind": "Seed", "metadata": {"name": "seed", "namespace": namespace},
            "spec": {"kubeconfig": {"name": "unused"}, "datacenters": datacenters}});
        plane.apply(&seed.to_string()).await.unwrap();
    }

    async fn add(&self, name: &str, dc: &str, provider: &str) -> Cluster {
        let mut cluster = Cluster::new(name, "1.34.3", CloudSpec::new(dc, provider, json!({})));
        cluster.labels_mut().insert("worker-name".into(), self.name.into());
        self.clusters.create(&PostParams::default(), &cluster).await.unwrap()
    }

    async fn patch(&self, name: &str, patch: Value) {
        self.clusters.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    async fn patch_status(&self, name: &str, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.clusters.patch_status(name, &PatchParams::default(), &patch).await.unwrap();
    }

    /// Takes the calls so far, once this one is among them.
    async fn called(&self, call: &str) -> Vec<String> {
        let take = async || {
            let mut calls = self.calls.0.lock().unwrap();
            calls.iter().any(|made| made == call).then(|| std::mem::take(&mut *calls))
        };
        eventually(call, take).await.unwrap()
    }

    async fn condition(&self, name: &str, reason: &str) -> ClusterCondition {
        let read = async || {
            self.clusters
                .get(name)
                .await
                .ok()?
                .status
                .conditions
                .remove("CloudControllerReconciledSuccessfully")
        };
        eventually(reason, async || read().await.filter(|condition| condition.reason == reason))
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn each_change_brings_one_pass_and_no_write() {
    let shard = Shard::start("wakes").await;
    let foreign = shard.add("foreign", "dc", "hetzner").await;
    shard.add("woken", "dc", "fake").await;
    assert_eq!(shard.called("initialize woken").await, ["initialize woken"]);
    assert_eq!(shard.condition("woken", "").await.status, "True");
    assert_eq!(shard.proxy.take_requests().writes().len(), 2);

    shard.patch("woken", json!({"spec": {"humanReadableName": "renamed"}})).await;
    assert_eq!(shard.called("reconcile woken").await.len(), 1);
    shard.patch_status("woken", json!({"address": {"ip": "192.0.2.1"}})).await;
    assert_eq!(shard.called("reconcile woken").await.len(), 1);
    shard
        .plane
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: wakes}}")
        .await
        .unwrap();
    assert_eq!(shard.called("reconcile woken").await.len(), 1);
    Shard::seed(shard.plane, "wakes", json!({"dc": {"country": "AT", "spec": {}}})).await;
    assert_eq!(shard.called("reconcile woken").await.len(), 1);
    assert!(shard.proxy.take_requests().writes().is_empty());
    assert_eq!(shard.clusters.get("foreign").await.unwrap(), foreign);

    Shard::seed(shard.plane, "wakes", json!({"dc": {"spec": {"providerReconciliationInterval": "2s"}}}))
        .await;
    let stamps = async || Some(shard.proxy.requests().writes()).filter(|writes| writes.len() >= 2);
    let writes = eventually("two periodic passes", stamps).await.unwrap();
    assert!(writes.iter().all(|write| write.path.ends_with("/woken/status")));
}

#[tokio::test]
async fn errors_and_waiting_show_in_the_condition_and_deletion_keeps_its_order() {
    let shard = Shard::start("deletes").await;
    shard.add("lost", "nowhere", "fake").await;
    assert!(shard.condition("lost", "ReconcilingError").await.message.contains("no datacenter \"nowhere\""));
    shard.add("invalid", "dc", "fake").await;
    assert_eq!(shard.condition("invalid", "ReconcilingError").await.message, "the name is invalid");
    shard.patch("invalid", json!({"spec": {"humanReadableName": "fine"}})).await;
    shard.condition("invalid", "").await;

    shard
        .patch("invalid", json!({"metadata": {"finalizers": [FINALIZER, "kubermatic.k8c.io/delete-nodes"]}}))
        .await;
    shard.clusters.delete("invalid", &DeleteParams::default()).await.unwrap();
    assert!(shard.condition("invalid", "Waiting").await.message.contains("delete-nodes"));
    // The timer of the failed pass may have brought a further reconcile.
    let mut calls = shard.called("initialize invalid").await;
    calls.retain(|call| call != "reconcile invalid");
    assert_eq!(calls, ["initialize invalid"]);
    shard.patch("invalid", json!({"metadata": {"finalizers": [FINALIZER]}})).await;
    shard.called("forget invalid").await;
    assert!(shard.clusters.get_opt("invalid").await.unwrap().is_none());
}

#[tokio::test]
async fn clearing_the_stamp_forces_a_pass() {
    let shard = Shard::start("forces").await;
    shard.add("forced", "dc", "fake").await;
    shard.condition("forced", "").await;
    shard.patch_status("forced", json!({"lastProviderReconciliation": null})).await;
    shard.called("reconcile forced").await;
}

#[tokio::test]
async fn a_condition_that_kkp_overwrites_is_not_fought_over() {
    let shard = Shard::start("yields").await;
    shard.add("refused", "nowhere", "fake").await;
    shard.condition("refused", "ReconcilingError").await;
    let by_kkp = json!({"status": "True", "reason": null, "message": null});
    shard
        .patch_status("refused", json!({"conditions": {"CloudControllerReconciledSuccessfully": by_kkp}}))
        .await;
    shard.proxy.take_requests();
    let retried = async || (shard.proxy.requests().count(Verb::Get) >= 2).then_some(());
    eventually("a whole further pass", retried).await.unwrap();
    assert_eq!(shard.condition("refused", "").await.status, "True");

    shard.patch("refused", json!({"spec": {"cloud": {"dc": "elsewhere"}}})).await;
    assert!(shard.condition("refused", "ReconcilingError").await.message.contains("elsewhere"));
}

#[tokio::test]
async fn a_back_end_that_hangs_starves_no_other() {
    let shard = Shard::start("starves").await;
    for number in 0..6 {
        shard.add(&format!("hung-{number}"), "hung", "fake").await;
    }
    let hung = async || shard.calls.0.lock().unwrap().iter().filter(|call| call.starts_with("hang")).count();
    eventually("both workers to hang", async || (hung().await == 2).then_some(())).await.unwrap();
    shard.add("healthy", "dc", "fake").await;
    shard.condition("healthy", "").await;
    assert_eq!(hung().await, 2);

    let started = std::mem::take(&mut *shard.calls.0.lock().unwrap());
    for name in (0..6).map(|number| format!("hung-{number}")) {
        if !started.contains(&format!("hang {name}")) {
            assert!(shard.condition(&name, "Waiting").await.message.contains("fake hung"));
        }
    }
}

#[tokio::test]
async fn drift_and_warnings_become_events_and_a_provider_can_ask_for_its_next_pass() {
    let shard = Shard::start("drifts").await;
    shard.add("drifting", "dc", "fake").await;
    shard.condition("drifting", "").await;
    shard.patch("drifting", json!({"spec": {"humanReadableName": "drifted"}})).await;
    shard.plane.event("drifting", "Warning Drifted: DataVolume base differs").await.unwrap();
    shard.plane.event("drifting", "Warning MissingCRD: none is made").await.unwrap();
    for _ in 0..3 {
        shard.called("reconcile drifting").await;
    }
}

#[tokio::test]
async fn a_running_pass_may_finish_within_the_shutdown_grace() {
    let mut shard = Shard::start_with(
        "graceful",
        ControllerOptions::new().with_shutdown_grace(Duration::from_secs(3600)),
    )
    .await;
    shard.add("finishes", "hung", "fake").await;
    shard.called("hang finishes").await;
    shard.stop.notify_one();
    shard.add("too-late", "dc", "fake").await;
    assert!(shard.running.try_join_next().is_none());
    shard.calls.1.notify_one();
    shard.running.join_next().await.unwrap().unwrap().unwrap();
    // The watch may have told of the late one, which then gets no pass.
    let mut calls = shard.called("initialize finishes").await;
    calls.retain(|call| call != "forget too-late");
    assert_eq!(calls, ["initialize finishes", "forget finishes"]);
    assert_eq!(shard.condition("finishes", "").await.status, "True");
}

#[tokio::test]
async fn a_pass_that_outlasts_the_shutdown_grace_is_dropped() {
    let mut shard =
        Shard::start_with("abrupt", ControllerOptions::new().with_shutdown_grace(Duration::from_millis(50)))
            .await;
    shard.add("dropped", "hung", "fake").await;
    shard.called("hang dropped").await;
    shard.stop.notify_one();
    shard.running.join_next().await.unwrap().unwrap().unwrap();
    shard.calls.1.notify_one();
    assert_eq!(shard.called("forget dropped").await, ["forget dropped"]);
}
