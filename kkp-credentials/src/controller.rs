use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::error::found;
use kkp_core::__private::model::to_json;
use kkp_core::__private::runtime::{Dependency, Index, Next, Reconciler, digest, drive};
use kkp_core::__private::syntax::names;
use kkp_core::runtime::ControllerOptions;
use kkp_core::{Cluster, Progress, Reconciled, Result, finalizers};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use crate::providers::PROVIDERS;
use crate::source::no_secret;
use crate::table::{self, Block};
use crate::{
    CredentialNamespaces, CredentialsManager, FINALIZER, MIRROR_NAME, SecretData, SecretSource, migration,
};

/// Runs the steps of a [`CredentialsManager`] for every Cluster, driven by watches alone.
///
/// It watches Clusters, the Secrets of the allowed namespaces, and mirrors by name. Of a Secret it keeps
/// only a digest. A converged Cluster costs no request.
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

    /// Sets the options.
    #[must_use]
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Runs until `shutdown` resolves and the running passes have ended. Only a malformed namespace in
    /// the settings is an error: whatever else fails is logged and retried.
    pub async fn run(&self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        let (client, namespaces) = (|| self.manager.client.clone(), &self.manager.namespaces);
        names::check_namespace(namespaces.home())?;
        namespaces.allowed.iter().flatten().try_for_each(|name| names::check_namespace(name))?;
        let secrets = Index::default();
        let by_name = |operator| Config::default().fields(&format!("metadata.name{operator}{MIRROR_NAME}"));
        let mut watches = vec![secrets.watch_secrets(Api::all(client()), by_name("="), summarize)];
        let sources = match &namespaces.allowed {
            Some(allowed) => allowed.iter().map(|namespace| Api::namespaced(client(), namespace)).collect(),
            None => vec![Api::all(client())],
        };
        watches.extend(sources.into_iter().map(|api| secrets.watch_secrets(api, by_name("!="), summarize)));
        let reconciler = Credentials { settings: self.clone(), secrets };
        drive(reconciler, (Api::all(client()), Config::default()), watches, &self.options, shutdown).await;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Summary {
    data: u64,
    has_old_keys: bool,
}

fn summarize(secret: &Secret) -> Summary {
    let data = SecretData::from(secret);
    Summary {
        data: digest(&data),
        has_old_keys: PROVIDERS.iter().any(|provider| migration::has_old_keys(provider, &data)),
    }
}

struct Credentials {
    settings: CredentialsController,
    secrets: Index<Summary>,
}

impl Credentials {
    /// Whether the caches show that there is nothing to migrate, and whether the mirror is right.
    /// The steps decide from live reads, so a stale cache only delays them until its next event.
    fn is_settled(&self, cluster: &Cluster) -> (bool, bool) {
        let Ok(block) = Block::of(cluster) else { return (false, false) };
        let is_clean = finalizers::has(cluster, FINALIZER)
            && !block.has_inline()
            && block.provider.fields.iter().all(|field| field.text(&block.json).is_none())
            && migration::scrubbed_annotation(cluster).is_none();
        let Some(to) = &block.reference else { return (is_clean, true) };
        let source = self
            .secrets
            .get(&to.namespace, &to.name)
            .filter(|_| self.settings.manager.namespaces.allows(&to.namespace));
        let Some(source) = source else { return (false, false) };
        let namespace = &cluster.status.namespace_name;
        (
            is_clean && !source.has_old_keys,
            namespace.is_empty() || self.secrets.get(namespace, MIRROR_NAME) == Some(source),
        )
    }
}

fn conclude(progress: Progress<Reconciled>) -> Next {
    match progress {
        Progress::Done(done) => {
            done.report.writes().for_each(|change| tracing::info!("{change}"));
            Next::Idle
        }
        Progress::Waiting { on, check_after } => Next::Waiting { on, check_after },
    }
}

#[async_trait]
impl Reconciler for Credentials {
    type Object = Cluster;
    const NAME: &'static str = "credentials";
    const REPORTER: &'static str = "kkp-cluster-credentials-controller";

    fn takes(&self, cluster: &Cluster) -> bool {
        self.settings.options.takes(cluster)
    }

    fn fingerprint(&self, cluster: &Cluster) -> u64 {
        let metadata = (
            cluster.labels(),
            cluster.annotations(),
            cluster.finalizers(),
            cluster.metadata.deletion_timestamp.is_some(),
        );
        digest((to_json(&cluster.spec), metadata, &cluster.status.namespace_name))
    }

    fn dependencies(&self, cluster: &Cluster) -> Vec<Dependency> {
        let sources = table::references(cluster).into_iter().map(|to| (to.namespace, to.name));
        let mirror = Some(cluster.status.namespace_name.clone()).filter(|namespace| !namespace.is_empty());
        let secrets = sources.chain(mirror.map(|namespace| (namespace, MIRROR_NAME.into())));
        secrets.map(|(namespace, name)| Dependency::Secret { namespace, name }).collect()
    }

    async fn reconcile(&self, cached: &Cluster) -> Result<Next> {
        let manager = &self.settings.manager;
        if cached.metadata.deletion_timestamp.is_some() {
            return if cached.finalizers() == [FINALIZER] {
                manager.clean_up(cached).await.map(conclude)
            } else {
                Ok(Next::Idle)
            };
        }
        let cluster = match self.is_settled(cached) {
            (true, true) => return Ok(Next::Idle),
            (true, false) => cached.clone(),
            (false, _) => {
                // The cache may lag behind our own last write, and a stale patch is a wasted one.
                let Some(live) = found(manager.reread(cached).await)?.filter(|live| self.takes(live)) else {
                    return Ok(Next::Idle);
                };
                let migrated = manager.migrate(&live).await?;
                let cluster = migrated.cluster.clone();
                conclude(Progress::Done(migrated));
                cluster
            }
        };
        if cluster.status.namespace_name.is_empty() {
            // There is no mirror to make yet, but a broken reference is worth an event already.
            if let Some(to) = Block::of(&cluster)?
                .reference
                .filter(|to| self.secrets.get(&to.namespace, &to.name).is_none())
            {
                manager.namespaces.check(&to)?;
                manager
                    .client
                    .secret(&to.namespace, &to.name)
                    .await?
                    .ok_or_else(|| no_secret(&to.namespace, &to.name))?;
            }
            return Ok(Next::Idle);
        }
        manager.mirror(&cluster).await.map(conclude)
    }
}
