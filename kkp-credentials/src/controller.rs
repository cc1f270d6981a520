//! The controller that runs the manager's steps for every Cluster.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::error::found;
use kkp_core::__private::model::to_json;
use kkp_core::__private::runtime::{Dependency, Index, Next, Reconciler, digest, drive};
use kkp_core::__private::syntax::names;
use kkp_core::runtime::ControllerOptions;
use kkp_core::{Cluster, Progress, Reconciled, Report, Result, finalizers};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use crate::manager::credentials_manager::{CredentialsManager, FINALIZER, MIRROR_NAME};
use crate::manager::merge::has_old_keys;
use crate::manager::scrub::scrubbed_annotation;
use crate::providers::block::{Block, references};
use crate::providers::table::PROVIDERS;
use crate::source::data::SecretData;
use crate::source::namespaces::CredentialNamespaces;
use crate::source::secret_source::{SecretSource, secret_not_found};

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
        let client = &self.manager.client;
        let namespaces = &self.manager.namespaces;
        names::check_namespace(namespaces.home())?;
        for namespace in namespaces.allowed.iter().flatten() {
            names::check_namespace(namespace)?;
        }

        let secrets = Index::default();
        let only_mirrors = Config::default().fields(&format!("metadata.name={MIRROR_NAME}"));
        let all_but_mirrors = Config::default().fields(&format!("metadata.name!={MIRROR_NAME}"));
        let mut watches = vec![secrets.watch_secrets(Api::all(client.clone()), only_mirrors, summarize)];
        let sources = match &namespaces.allowed {
            Some(allowed) => {
                allowed.iter().map(|namespace| Api::namespaced(client.clone(), namespace)).collect()
            }
            None => vec![Api::all(client.clone())],
        };
        for api in sources {
            watches.push(secrets.watch_secrets(api, all_but_mirrors.clone(), summarize));
        }

        let reconciler = CredentialsReconciler { settings: self.clone(), secrets };
        let clusters = (Api::all(client.clone()), Config::default());
        drive(reconciler, clusters, watches, &self.options, shutdown).await;
        Ok(())
    }
}

/// What the cache keeps of a Secret.
#[derive(Clone, Copy, PartialEq)]
struct Summary {
    digest: u64,
    has_old_keys: bool,
}

fn summarize(secret: &Secret) -> Summary {
    let data = SecretData::from(secret);
    Summary {
        digest: digest(&data),
        has_old_keys: PROVIDERS.iter().any(|provider| has_old_keys(provider, &data)),
    }
}

/// The first step that a Cluster needs.
#[derive(Debug, PartialEq)]
enum Step {
    Migrate,
    Mirror,
    Nothing,
}

/// Decides from the cache, which `cached_secret` reads by namespace and name.
///
/// The steps decide again from live reads, so a stale cache only delays them until its next event.
fn needed_step(
    cluster: &Cluster,
    namespaces: &CredentialNamespaces,
    cached_secret: impl Fn(&str, &str) -> Option<Summary>,
) -> Step {
    // The migration is also the step that reports a malformed Cluster or a forbidden reference.
    let Ok(block) = Block::of(cluster) else { return Step::Migrate };
    let holds_credentials = block.has_inline()
        || block.provider.fields.iter().any(|field| field.text(&block.json).is_some())
        || scrubbed_annotation(cluster).is_some();
    if holds_credentials || !finalizers::has(cluster, FINALIZER) {
        return Step::Migrate;
    }
    let Some(to) = &block.reference else { return Step::Nothing };
    let Some(referenced) = cached_secret(&to.namespace, &to.name) else { return Step::Migrate };
    if referenced.has_old_keys || !namespaces.allows(&to.namespace) {
        return Step::Migrate;
    }
    let namespace = &cluster.status.namespace_name;
    if namespace.is_empty() || cached_secret(namespace, MIRROR_NAME) == Some(referenced) {
        Step::Nothing
    } else {
        Step::Mirror
    }
}

struct CredentialsReconciler {
    settings: CredentialsController,
    secrets: Index<Summary>,
}

impl CredentialsReconciler {
    /// Fails if the Cluster refers to a Secret that is missing, or that it may not use.
    async fn check_reference(&self, cluster: &Cluster) -> Result<()> {
        let manager = &self.settings.manager;
        let Some(to) = Block::of(cluster)?.reference else { return Ok(()) };
        if self.secrets.get(&to.namespace, &to.name).is_some() {
            return Ok(());
        }
        manager.namespaces.check(&to)?;
        match manager.client.secret(&to.namespace, &to.name).await? {
            Some(_) => Ok(()),
            None => Err(secret_not_found(&to.namespace, &to.name)),
        }
    }
}

fn log_writes(report: &Report) {
    for change in report.writes() {
        tracing::info!("{change}");
    }
}

/// Logs what a step wrote, and says when the Cluster is due again.
fn conclude(progress: Progress<Reconciled>) -> Next {
    match progress {
        Progress::Done(done) => {
            log_writes(&done.report);
            Next::Idle
        }
        Progress::Waiting { on, check_after } => Next::Waiting { on, check_after },
    }
}

#[async_trait]
impl Reconciler for CredentialsReconciler {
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
        let mut secrets: Vec<_> = references(cluster)
            .into_iter()
            .map(|to| Dependency::Secret { namespace: to.namespace, name: to.name })
            .collect();
        let namespace = &cluster.status.namespace_name;
        if !namespace.is_empty() {
            secrets.push(Dependency::Secret { namespace: namespace.clone(), name: MIRROR_NAME.into() });
        }
        secrets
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
        let step =
            needed_step(cached, &manager.namespaces, |namespace, name| self.secrets.get(namespace, name));
        let cluster = match step {
            Step::Nothing => return Ok(Next::Idle),
            Step::Mirror => cached.clone(),
            Step::Migrate => {
                // The cache may lag behind our own last write, and a stale patch is a wasted one.
                let Some(live) = found(manager.reread(cached).await)?.filter(|live| self.takes(live)) else {
                    return Ok(Next::Idle);
                };
                let migrated = manager.migrate(&live).await?;
                log_writes(&migrated.report);
                migrated.cluster
            }
        };
        if cluster.status.namespace_name.is_empty() {
            // There is no mirror to make yet, but a broken reference is worth an event already.
            self.check_reference(&cluster).await?;
            return Ok(Next::Idle);
        }
        manager.mirror(&cluster).await.map(conclude)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cluster(hetzner: &Value, namespace: &str) -> Cluster {
        let manifest = json!({
            "apiVersion": "kubermatic.k8c.io/v1",
            "kind": "Cluster",
            "metadata": {"name": "demo", "finalizers": [FINALIZER]},
            "spec": {"cloud": {"hetzner": hetzner}},
            "status": {"namespaceName": namespace},
        });
        serde_json::from_value(manifest).unwrap()
    }

    fn cached_secret(namespace: &str, name: &str) -> Option<Summary> {
        match (namespace, name) {
            (_, "keys") | ("current", MIRROR_NAME) => Some(Summary { digest: 1, has_old_keys: false }),
            ("stale", MIRROR_NAME) => Some(Summary { digest: 2, has_old_keys: false }),
            (_, "old-keys") => Some(Summary { digest: 1, has_old_keys: true }),
            _ => None,
        }
    }

    #[test]
    fn the_cache_shows_which_step_a_cluster_needs() {
        let to = |namespace, name| json!({"credentialsReference": {"namespace": namespace, "name": name}});
        for (block, namespace, expected) in [
            (json!({}), "current", Step::Nothing),
            (json!({"token": "inline"}), "current", Step::Migrate),
            (to("kubermatic", "keys"), "current", Step::Nothing),
            (to("kubermatic", "keys"), "", Step::Nothing),
            (to("kubermatic", "keys"), "stale", Step::Mirror),
            (to("kubermatic", "keys"), "without-mirror", Step::Mirror),
            (to("kubermatic", "old-keys"), "current", Step::Migrate),
            (to("kubermatic", "missing"), "current", Step::Migrate),
            (to("forbidden", "keys"), "current", Step::Migrate),
        ] {
            let step =
                needed_step(&cluster(&block, namespace), &CredentialNamespaces::default(), cached_secret);
            assert_eq!(step, expected, "{block} in {namespace:?}");
        }
    }
}
