//! The settings of the controller for all user clusters, and what it watches in the seed.

use std::fmt;
use std::sync::{Arc, Mutex};

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::task::JoinSet;

use super::reconciler::{Build, CREDENTIALS, KUBECONFIG, SecretContent, UserClusterReconciler};
use crate::error::Result;
use crate::kubeconfig::KubeconfigLoader;
use crate::model::seed::Seed;
use crate::provider::user_cluster::UserCluster;
use crate::runtime::{Cache, Controller, ControllerOptions, Dependency, MachineController};
use crate::syntax::names;

/// Serves the Machines of every user cluster of a seed, in one process.
///
/// For each Cluster that it [takes](ControllerOptions::takes), it runs a [`MachineController`] that manages Nodes,
/// through the Secret `machinecontroller-kubeconfig`. That goes on while the Cluster is being deleted. The controller
/// is made anew when the kubeconfig, the credentials, the datacenter or the Cluster's cloud settings change.
///
/// ```no_run
/// use kkp_core::machine::UserCluster;
/// use kkp_core::runtime::{MachineController, OsmUserData, UserClusterController};
///
/// # async fn run<P: kkp_core::MachineProvider + 'static>(seed: kkp_core::kube::Client, provider_for: fn(&UserCluster) -> P) -> kkp_core::Result<()> {
/// # let sigterm = async {};
/// let machines = move |tenant: &UserCluster| {
///     let client = tenant.client().clone();
///     Ok(MachineController::new(client.clone(), "kkp", OsmUserData::new(client)).with_provider(provider_for(tenant)))
/// };
/// UserClusterController::new(seed, "kubermatic", "seed", machines).run(sigterm).await
/// # }
/// ```
///
/// In the seed it needs `list` and `watch` on Clusters, the Seed, and the Secrets `machinecontroller-kubeconfig` and
/// `cloud-credentials`. A user cluster that is down shows in an event on its Cluster, and affects nothing else.
#[derive(Clone)]
pub struct UserClusterController {
    client: Client,
    namespace: String,
    seed: String,
    build: Build,
    loader: KubeconfigLoader,
    options: ControllerOptions,
}

impl UserClusterController {
    /// A controller for the Seed `seed` in `namespace`.
    ///
    /// `build` makes a user cluster's machine controller. Give its providers only what the [`UserCluster`] has: never
    /// the seed's client or the process's environment.
    pub fn new(
        client: Client,
        namespace: impl Into<String>,
        seed: impl Into<String>,
        build: impl Fn(&UserCluster) -> Result<MachineController> + Send + Sync + 'static,
    ) -> Self {
        Self {
            client,
            namespace: namespace.into(),
            seed: seed.into(),
            build: Arc::new(build),
            loader: KubeconfigLoader::untrusted(),
            options: ControllerOptions::new(),
        }
    }

    /// Sets what the user clusters' kubeconfigs may do. By default they are not trusted.
    #[must_use]
    pub fn with_loader(mut self, loader: KubeconfigLoader) -> Self {
        self.loader = loader;
        self
    }

    /// Sets the options, for this controller and for each user cluster's.
    #[must_use]
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Runs until `shutdown` resolves and every user cluster's controller has stopped. Only a malformed name in the
    /// settings is an error: whatever else fails is logged and retried.
    pub async fn run(&self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        names::check_name("Seed", &self.seed)?;
        names::check_namespace(&self.namespace)?;
        let (work, slots) = mpsc::unbounded();
        let seeds = Cache::new();
        let secrets = Cache::new();
        let reconciler = UserClusterReconciler {
            seed: Dependency::on::<Seed>(Some(&self.namespace), &self.seed),
            seeds: seeds.clone(),
            secrets: secrets.clone(),
            loader: self.loader.clone(),
            options: self.options.clone(),
            build: self.build.clone(),
            work,
            served: Mutex::default(),
        };
        let named = |name: &str| Config::default().fields(&format!("metadata.name={name}"));
        let seed_api = Api::namespaced(self.client.clone(), &self.namespace);
        let controller = Controller::new("user-clusters", Api::all(self.client.clone()), reconciler)
            .with_event_source("kkp-machine-controller")
            .with_options(self.options.clone())
            .caches(&seeds, seed_api, named(&self.seed), |seed: &Seed| Arc::new(seed.clone()))
            .caches(&secrets, Api::all(self.client.clone()), named(KUBECONFIG), content)
            .caches(&secrets, Api::all(self.client.clone()), named(CREDENTIALS), content);
        // Each slot has its own task, which is aborted if this future is dropped.
        let serving = slots.for_each_concurrent(None, |slot| JoinSet::from_iter([slot]).join_all().map(drop));
        futures::join!(Box::pin(controller.run(shutdown)), serving).0
    }
}

fn content(secret: &Secret) -> SecretContent {
    Arc::new(secret.data.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())).collect())
}

impl fmt::Debug for UserClusterController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserClusterController").field("seed", &self.seed).finish_non_exhaustive()
    }
}
