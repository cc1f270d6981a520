//! The credentials controller's settings, and what it watches.

use futures::StreamExt;
use kkp_core::__private::syntax::names;
use kkp_core::runtime::{Cache, Controller, ControllerOptions};
use kkp_core::{Result, Wakeups};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{Api, Client};

use super::reconciler::CredentialsReconciler;
use super::step::summarize;
use super::users::{CachedUsers, Referrer};
use crate::manager::credentials_manager::{CredentialsManager, MIRROR_NAME};
use crate::source::announcements::Announcements;
use crate::source::namespaces::CredentialNamespaces;
use crate::source::secret_source::SecretSource;

/// Runs the steps of a [`CredentialsManager`] for every Cluster, driven by watches alone.
///
/// It watches Clusters, the Secrets of the allowed namespaces, and mirrors by name. Of a Secret it keeps
/// only a digest. A converged Cluster costs no request. Credentials are moved only for Clusters with the label
/// `project-id`.
///
/// ```no_run
/// # async fn run(client: kkp_credentials::kube::Client) -> kkp_credentials::Result<()> {
/// # let sigterm = async {};
/// kkp_credentials::CredentialsController::new(client).run(sigterm).await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct CredentialsController {
    manager: CredentialsManager,
    options: ControllerOptions,
}

impl CredentialsController {
    /// A controller for the seed cluster of this client, with Secrets in `kubermatic`.
    pub fn new(client: Client) -> Self {
        Self { manager: CredentialsManager::new(client), options: ControllerOptions::new() }
    }

    /// Sets where Secrets are kept and where references may point.
    #[must_use]
    pub fn with_namespaces(mut self, namespaces: CredentialNamespaces) -> Self {
        self.manager = self.manager.with_namespaces(namespaces);
        self
    }

    /// Mirrors from a store of your own: see [`CredentialsManager::with_source`]. A change that the source
    /// [announces](SecretSource::changes) is mirrored at once, and any other within five minutes.
    #[must_use]
    pub fn with_source(mut self, source: impl SecretSource + 'static) -> Self {
        self.manager = self.manager.with_source(source);
        self
    }

    /// Sets the options.
    #[must_use]
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Runs until `shutdown` resolves and the running passes have ended. Only a malformed namespace in
    /// the settings is an error: whatever else fails is logged and retried.
    pub async fn run(&self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        let client = &self.manager.client;
        let namespaces = &self.manager.namespaces;
        names::check_namespace(namespaces.home())?;
        for namespace in namespaces.allowed.iter().flatten() {
            names::check_namespace(namespace)?;
        }

        let secrets = Cache::new();
        let clusters = Cache::new();
        let wakeups = Wakeups::new();
        let reconciler = CredentialsReconciler {
            announcements: Announcements::default(),
            wake_handle: wakeups.handle(),
            manager: self.manager.clone(),
            options: self.options.clone(),
            secrets: secrets.clone(),
            users: CachedUsers { client: client.clone(), clusters: clusters.clone() },
        };
        let only_mirrors = Config::default().fields(&format!("metadata.name={MIRROR_NAME}"));
        let all_but_mirrors = Config::default().fields(&format!("metadata.name!={MIRROR_NAME}"));
        let mut controller = Controller::new("credentials", Api::all(client.clone()), reconciler)
            .with_event_source("kkp-cluster-credentials-controller")
            .with_waiting_events(false)
            .with_wakeups(wakeups.map(|cluster| ObjectRef::new(&cluster.name)))
            .with_options(self.options.clone())
            .caches_own(&clusters, Referrer::of)
            .caches(&secrets, Api::all(client.clone()), only_mirrors, summarize);
        let sources = match &namespaces.allowed {
            Some(allowed) => {
                allowed.iter().map(|namespace| Api::namespaced(client.clone(), namespace)).collect()
            }
            None => vec![Api::all(client.clone())],
        };
        for api in sources {
            controller = controller.caches(&secrets, api, all_but_mirrors.clone(), summarize);
        }
        controller.run(shutdown).await
    }
}
