//! The cloud controller's settings, and what it watches.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use super::reconciler::CloudReconciler;
use super::status::StatusWriter;
use crate::error::Result;
use crate::model::seed::Seed;
use crate::provider::cloud::CloudProvider;
use crate::runtime::controller::driver::drive;
use crate::runtime::controller::index::Index;
use crate::runtime::controller::options::ControllerOptions;
use crate::runtime::controller::reconciler::{Dependency, Signal, digest};
use crate::syntax::names;

/// Drives [`CloudProvider`]s for the Clusters of one Seed, and leaves those of other providers alone.
///
/// A Cluster gets a pass when the controller starts, when its spec, address, datacenter or credentials
/// change, and, if its provider reconciles periodically, after the datacenter's
/// `providerReconciliationInterval` (6 h). The outcome is in the condition
/// `CloudControllerReconciledSuccessfully`. On deletion, clean-up waits until KKP has removed the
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
        let seeds = Index::default();
        let mut watches = vec![self.watch_seed(&seeds)];
        watches.extend(self.watch_credentials()?);
        watches.extend(self.watch_published_secrets()?);
        let reconciler = CloudReconciler {
            client: self.client.clone(),
            seed_namespace: self.namespace.clone(),
            seed_name: self.seed.clone(),
            seeds,
            providers: self.providers.clone(),
            secret_namespaces: self.secret_namespaces.clone(),
            options: self.options.clone(),
            status: StatusWriter::new(self.client.clone()),
        };
        let clusters = (Api::all(self.client.clone()), Config::default());
        drive(reconciler, clusters, watches, &self.options, shutdown).await;
        Ok(())
    }

    fn watch_seed(&self, seeds: &Index<Arc<Seed>>) -> BoxStream<'static, Signal> {
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        seeds.watch(
            api,
            named(&self.seed),
            |seed: &Seed| Arc::new(seed.clone()),
            |_, old, new| changed_datacenters(old, new),
        )
    }

    fn watch_credentials(&self) -> Result<Vec<BoxStream<'static, Signal>>> {
        let watch = |api| Index::default().watch_secrets(api, Config::default(), version_digest);
        let Some(namespaces) = &self.secret_namespaces else {
            return Ok(vec![watch(Api::all(self.client.clone()))]);
        };
        let mut watches = Vec::new();
        for namespace in namespaces {
            names::check_namespace(namespace)?;
            watches.push(watch(Api::namespaced(self.client.clone(), namespace)));
        }
        Ok(watches)
    }

    fn watch_published_secrets(&self) -> Result<Vec<BoxStream<'static, Signal>>> {
        let mut watches = Vec::new();
        for name in self.providers.values().flat_map(CloudProvider::published_secrets) {
            names::check_name("Secret", &name)?;
            let affected = |(namespace, name), old: Option<&u64>, _: Option<&u64>| match old {
                Some(_) => vec![Dependency::Secret { namespace, name }],
                // Its creation is the provider's own doing.
                None => Vec::new(),
            };
            watches.push(Index::default().watch(
                Api::all(self.client.clone()),
                named(&name),
                version_digest,
                affected,
            ));
        }
        Ok(watches)
    }
}

fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}

fn version_digest(secret: &PartialObjectMeta<Secret>) -> u64 {
    digest(secret.resource_version())
}

fn changed_datacenters(old: Option<&Arc<Seed>>, new: Option<&Arc<Seed>>) -> Vec<Dependency> {
    let none = BTreeMap::new();
    let old = old.map_or(&none, |seed| &seed.spec.datacenters);
    let new = new.map_or(&none, |seed| &seed.spec.datacenters);
    let changed: BTreeSet<_> =
        old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
    changed.into_iter().cloned().map(Dependency::Datacenter).collect()
}

impl fmt::Debug for CloudController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudController")
            .field("seed", &self.seed)
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}
