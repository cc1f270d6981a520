//! One pass over a Cluster: starts its machine controller, or gives it new settings.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::channel::mpsc::UnboundedSender;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::slot;
use crate::error::{Error, Result};
use crate::kubeconfig::KubeconfigLoader;
use crate::model::cluster::Cluster;
use crate::model::seed::{Datacenter, Seed};
use crate::provider::user_cluster::UserCluster;
use crate::runtime::{
    Cache, ControllerOptions, Dependency, MachineController, Next, Pass, Readiness, Reconciler,
};
use crate::sync::lock;
use crate::syntax::digest::digest;

pub(super) const KUBECONFIG: &str = "machinecontroller-kubeconfig";
pub(super) const CREDENTIALS: &str = "cloud-credentials";
/// How often it is checked, without a request, that a user cluster answers.
const HEALTH_CHECK: Duration = Duration::from_secs(15);

pub(super) type SecretContent = Arc<BTreeMap<String, Vec<u8>>>;
pub(super) type Build = Arc<dyn Fn(&UserCluster) -> Result<MachineController> + Send + Sync>;

pub(super) struct UserClusterReconciler {
    pub(super) seed: Dependency,
    pub(super) seeds: Cache<Arc<Seed>>,
    pub(super) secrets: Cache<SecretContent>,
    pub(super) loader: KubeconfigLoader,
    pub(super) options: ControllerOptions,
    pub(super) build: Build,
    /// Where the work of new slots goes.
    pub(super) work: UnboundedSender<BoxFuture<'static, ()>>,
    pub(super) served: Mutex<HashMap<String, Served>>,
}

pub(super) struct Served {
    inputs: Inputs,
    slot: watch::Sender<MachineController>,
    readiness: Readiness,
    since: Instant,
}

/// What a machine controller is made from.
#[derive(Clone, PartialEq)]
struct Inputs {
    kubeconfig: SecretContent,
    credentials: SecretContent,
    datacenter: Option<Datacenter>,
    /// A digest of what providers may read of the Cluster.
    cluster: u64,
}

fn settings_digest(cluster: &Cluster) -> u64 {
    let features = cluster.spec.extra.get("features");
    let settings = json!([
        cluster.spec.cloud,
        features,
        cluster.labels(),
        cluster.annotations(),
        cluster.status.namespace_name
    ]);
    digest(settings.to_string())
}

impl UserClusterReconciler {
    /// What has gone missing stays as it was. The kubeconfig is made anew now and then, and Machines outlast the rest.
    fn inputs(&self, cluster: &Cluster, earlier: Option<&Inputs>) -> Option<Inputs> {
        let secret = |name| self.secrets.get(Some(&cluster.status.namespace_name), name);
        let datacenter =
            self.seeds.find_map(|_, _, seed| seed.datacenter(&cluster.spec.cloud.dc).ok().cloned());
        Some(Inputs {
            kubeconfig: secret(KUBECONFIG).or_else(|| Some(earlier?.kubeconfig.clone()))?,
            credentials: secret(CREDENTIALS)
                .or_else(|| Some(earlier?.credentials.clone()))
                .unwrap_or_default(),
            datacenter: datacenter.or_else(|| earlier?.datacenter.clone()),
            cluster: settings_digest(cluster),
        })
    }

    async fn user_cluster(&self, cluster: &Cluster, inputs: &Inputs) -> Result<UserCluster> {
        let secret = format!("Secret {}/{KUBECONFIG}", cluster.status.namespace_name);
        let kubeconfig = inputs
            .kubeconfig
            .get("kubeconfig")
            .ok_or_else(|| Error::invalid(format!("{secret} has no key kubeconfig")))?;
        let connection = self.loader.load(kubeconfig).map_err(|error| error.with_context(&secret))?;
        let mut tenant = UserCluster::new(connection.client().await?, cluster.clone());
        if let Some(datacenter) = &inputs.datacenter {
            tenant = tenant.with_datacenter(datacenter.clone());
        }
        for (key, value) in inputs.credentials.iter() {
            if let Ok(text) = str::from_utf8(value) {
                tenant = tenant.with_credential(key, text);
            }
        }
        Ok(tenant)
    }

    async fn serve(&self, cluster: &Cluster, inputs: Inputs) -> Result<()> {
        // Its own readiness, so that a user cluster that is down does not make the process unready.
        let readiness = Readiness::new();
        let controller = (self.build)(&self.user_cluster(cluster, &inputs).await?)?;
        let has_cloud_controller = cluster
            .spec
            .extra
            .get("features")
            .is_some_and(|features| features["externalCloudProvider"] == true);
        let nodes =
            controller.nodes.clone().unwrap_or_default().with_external_cloud_provider(has_cloud_controller);
        let controller =
            controller.with_nodes(nodes).with_options(self.options.clone().with_readiness(readiness.clone()));

        let name = cluster.name_any();
        let mut served = lock(&self.served);
        let slot = if let Some(earlier) = served.remove(&name) {
            earlier.slot.send_replace(controller);
            earlier.slot
        } else {
            let (slot, work) = slot::open(&name, controller);
            // The receiver outlives the controller.
            let _ = self.work.unbounded_send(work.boxed());
            slot
        };
        served.insert(name, Served { inputs, slot, readiness, since: Instant::now() });
        Ok(())
    }
}

#[async_trait]
impl Reconciler for UserClusterReconciler {
    type Object = Cluster;

    fn takes(&self, cluster: &Cluster) -> bool {
        self.options.takes(cluster) && !cluster.status.namespace_name.is_empty()
    }

    fn needs_pass(&self, old: &Cluster, new: &Cluster) -> bool {
        settings_digest(old) != settings_digest(new)
    }

    fn dependencies(&self, cluster: &Cluster) -> Vec<Dependency> {
        let secret = |name| Dependency::on::<Secret>(Some(&cluster.status.namespace_name), name);
        vec![secret(KUBECONFIG), secret(CREDENTIALS), self.seed.clone()]
    }

    async fn reconcile(&self, cluster: &Cluster, _pass: &Pass) -> Result<Next> {
        let name = cluster.name_any();
        let earlier = lock(&self.served).get(&name).map(|served| served.inputs.clone());
        let Some(inputs) = self.inputs(cluster, earlier.as_ref()) else {
            let on = format!("Secret {}/{KUBECONFIG}", cluster.status.namespace_name);
            return Ok(Next::waiting(on, Duration::from_secs(3600)));
        };
        if earlier.as_ref() != Some(&inputs) {
            self.serve(cluster, inputs).await?;
        }
        let is_down =
            |served: &Served| served.since.elapsed() >= HEALTH_CHECK && !served.readiness.is_ready();
        Ok(if lock(&self.served).get(&name).is_some_and(is_down) {
            Next::waiting("the user cluster to let its Machines and Nodes be watched", HEALTH_CHECK)
        } else {
            Next::After(HEALTH_CHECK)
        })
    }

    fn forget(&self, _namespace: Option<&str>, cluster: &str) {
        lock(&self.served).remove(cluster);
    }
}
