//! The cloud controller's settings, and what it watches.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PartialObjectMeta;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use super::reconciler::{CloudReconciler, datacenter};
use super::status::StatusWriter;
use crate::error::Result;
use crate::model::seed::Seed;
use crate::provider::cloud::CloudProvider;
use crate::provider::wakeups::Wakeups;
use crate::runtime::{Cache, Controller, ControllerOptions, Dependency};
use crate::syntax::names;

/// Drives [`CloudProvider`]s for the Clusters of one Seed, and leaves those of other providers alone.
///
/// A Cluster gets a pass when the controller starts, when its spec, address, datacenter or credentials
/// change, when its provider asks for one, and, if its provider reconciles periodically, after the datacenter's
/// `providerReconciliationInterval` (6 h). The outcome is in the condition
/// `CloudControllerReconciledSuccessfully`, and what has drifted or was passed over in Warning events.
/// On deletion, clean-up waits until KKP has removed the
/// Cluster's nodes, load balancers and volumes. The [module](crate::runtime) has an example.
#[derive(Clone)]
pub struct CloudController {
    client: Client,
    namespace: String,
    seed: String,
    providers: BTreeMap<String, Arc<dyn CloudProvider>>,
    /// `None` stands for all.
    secret_namespaces: Option<BTreeSet<String>>,
    options: ControllerOptions,
}

impl CloudController {
    /// A controller for the Seed `seed` in `namespace`, where it also watches for rotated Secrets.
    pub fn new(client: Client, namespace: impl Into<String>, seed: impl Into<String>) -> Self {
        let namespace = namespace.into();
        let secret_namespaces = Some([namespace.clone()].into());
        Self {
            client,
            namespace,
            seed: seed.into(),
            providers: BTreeMap::new(),
            secret_namespaces,
            options: ControllerOptions::new(),
        }
    }

    /// Registers a provider, in place of any of the same name.
    #[must_use]
    pub fn with_provider(mut self, provider: impl CloudProvider + 'static) -> Self {
        self.providers.insert(provider.name().into(), Arc::new(provider));
        self
    }

    /// Also watches this namespace for rotated Secrets. Only their metadata is fetched.
    #[must_use]
    pub fn with_secret_namespace(mut self, namespace: impl Into<String>) -> Self {
        if let Some(namespaces) = &mut self.secret_namespaces {
            namespaces.insert(namespace.into());
        }
        self
    }

    /// Watches all namespaces for rotated Secrets.
    #[must_use]
    pub fn with_all_secret_namespaces(mut self) -> Self {
        self.secret_namespaces = None;
        self
    }

    /// Sets the options.
    #[must_use]
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Runs until `shutdown` resolves and the running passes have ended. Only a malformed name in the
    /// settings is an error: whatever else fails is logged and retried.
    pub async fn run(&self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        names::check_name("Seed", &self.seed)?;
        names::check_namespace(&self.namespace)?;
        let seeds = Cache::new().with_wake_rule(|_, old, new| changed_datacenters(old, new));
        let credentials = Cache::new();
        let wakeups = Wakeups::new();
        let reconciler = CloudReconciler {
            wake_handle: wakeups.handle(),
            client: self.client.clone(),
            seed_namespace: self.namespace.clone(),
            seed_name: self.seed.clone(),
            seeds: seeds.clone(),
            credentials: credentials.clone(),
            providers: self.providers.clone(),
            secret_namespaces: self.secret_namespaces.clone(),
            options: self.options.clone(),
            status: StatusWriter::new(self.client.clone()),
        };
        let seed_api = Api::namespaced(self.client.clone(), &self.namespace);
        let mut controller = Controller::new("cloud", Api::all(self.client.clone()), reconciler)
            .with_event_source("kkp-cloud-controller")
            .with_wakeups(wakeups.map(|cluster| ObjectRef::new(&cluster.name)))
            .with_options(self.options.clone())
            .caches(&seeds, seed_api, named(&self.seed), |seed: &Seed| Arc::new(seed.clone()));
        for api in self.credential_apis()? {
            controller =
                controller.caches(&credentials, api, Config::default(), ResourceExt::resource_version);
        }
        // The creation of such a Secret is the provider's own doing.
        let published = Cache::new().with_wake_rule(|secret, old, _| Vec::from_iter(old.map(|_| secret)));
        for name in self.providers.values().flat_map(CloudProvider::published_secrets) {
            names::check_name("Secret", &name)?;
            let api = SecretsApi::all(self.client.clone());
            controller = controller.caches(&published, api, named(&name), ResourceExt::resource_version);
        }
        controller.run(shutdown).await
    }

    fn credential_apis(&self) -> Result<Vec<SecretsApi>> {
        let Some(namespaces) = &self.secret_namespaces else {
            return Ok(vec![Api::all(self.client.clone())]);
        };
        let api_in = |namespace: &String| {
            names::check_namespace(namespace).map(|()| Api::namespaced(self.client.clone(), namespace))
        };
        namespaces.iter().map(api_in).collect()
    }
}

type SecretsApi = Api<PartialObjectMeta<Secret>>;

fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}

fn changed_datacenters(old: Option<&Arc<Seed>>, new: Option<&Arc<Seed>>) -> Vec<Dependency> {
    let none = BTreeMap::new();
    let old = old.map_or(&none, |seed| &seed.spec.datacenters);
    let new = new.map_or(&none, |seed| &seed.spec.datacenters);
    let changed: BTreeSet<_> =
        old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
    changed.into_iter().map(|name| datacenter(name)).collect()
}

impl fmt::Debug for CloudController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudController")
            .field("seed", &self.seed)
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}
