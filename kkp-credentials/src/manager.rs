//! The steps that keep a Cluster's credentials in Secrets.
//!
//! Before a Secret is overwritten it is read, then its origin is read from the server, and the write
//! carries the Secret's `resourceVersion`. So a stale view never undoes a newer write, ours or KKP's.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::api::{call, for_each_listed};
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::cluster::CredentialsReference;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::{
    Change, Cluster, Error, ErrorKind, KubeUpdater, Outcome, Progress, Reconciled, Recovery, Report, Result,
    Updater, finalizers,
};
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use crate::providers::PROVIDERS;
use crate::source::{no_secret, read};
use crate::table::{self, Block};
use crate::{CredentialNamespaces, SecretData, SecretSource, migration};

/// KKP's finalizer that keeps a Cluster until its credential Secret is deleted.
pub const FINALIZER: &str = "kubermatic.k8c.io/cleanup-credentials-secrets";
/// The name of the copy of a Cluster's credentials in its own namespace.
pub const MIRROR_NAME: &str = "cloud-credentials";

const PROJECT_LABEL: &str = "project-id";
const RECHECK: Duration = Duration::from_secs(5);

/// Moves inline credentials into Secrets, mirrors them and cleans up: the controller's steps, for use
/// in a controller of your own. Each may be repeated, interrupted, or run beside KKP.
///
/// The steps do not look at `spec.pause` or the `worker-name` label.
#[derive(Clone)]
pub struct CredentialsManager {
    pub(crate) client: Client,
    pub(crate) namespaces: CredentialNamespaces,
}

impl CredentialsManager {
    /// A manager for the seed cluster of this client, with Secrets in `kubermatic`.
    pub fn new(client: Client) -> Self {
        Self { client, namespaces: CredentialNamespaces::default() }
    }

    /// Sets where Secrets are kept and where references may point.
    #[must_use]
    pub fn with_namespaces(mut self, namespaces: CredentialNamespaces) -> Self {
        self.namespaces = namespaces;
        self
    }

    /// Adds the [`FINALIZER`], stores inline credentials in the Secret `credential-<provider>-<cluster>`,
    /// and only then removes them from the Cluster and from kubectl's last-applied annotation.
    ///
    /// Inline values are laid over those of the referenced Secret, so a partial update keeps the rest.
    /// A Cluster that is being deleted is left as it is.
    pub async fn migrate(&self, cluster: &Cluster) -> Result<Reconciled> {
        let (mut current, mut report) = (cluster.clone(), Report::new());
        for _ in 0..4 {
            match self.migrate_once(current, &mut report).await {
                Err(error) if error.recovery() == Recovery::Reread => current = self.reread(cluster).await?,
                outcome => return outcome.map(|cluster| Reconciled::new(cluster, report)),
            }
        }
        Ok(Reconciled::new(self.migrate_once(current, &mut report).await?, report))
    }

    async fn migrate_once(&self, mut cluster: Cluster, report: &mut Report) -> Result<Cluster> {
        if cluster.metadata.deletion_timestamp.is_some() {
            return Ok(cluster);
        }
        let mut guarded = cluster.clone();
        finalizers::add(&mut guarded, FINALIZER);
        cluster = self.save(&cluster, &guarded, report).await?;

        let block = Block::of(&cluster)?;
        let derived = CredentialsReference::new(
            self.namespaces.home(),
            block.provider.secret_name(&cluster.name_any()),
        );
        let source = match &block.reference {
            Some(to) => self.source(to).await?,
            None => None,
        };
        let stored = source.as_ref().map(SecretData::from).unwrap_or_default();
        if !block.has_inline() && !migration::has_old_keys(block.provider, &stored) {
            return self.save(&cluster, &migration::scrubbed(&cluster, &block, &stored, None), report).await;
        }

        if let Some(to) = block.reference.as_ref().filter(|_| source.is_none())
            && !migration::is_complete_inline(&block)
        {
            // The rest may be in that Secret, which can arrive after the Cluster.
            return Err(no_secret(&to.namespace, &to.name));
        }
        let project =
            cluster.labels().get(PROJECT_LABEL).filter(|project| !project.is_empty()).ok_or_else(|| {
                Error::invalid(format!(
                    "Cluster {} needs the label {PROJECT_LABEL} for its credential Secret",
                    cluster.name_any()
                ))
            })?;
        let data = migration::merged(&block, &stored)?;
        let existing =
            if block.reference.as_ref() == Some(&derived) { source } else { self.source(&derived).await? };
        if self.reread(&cluster).await?.resource_version() != cluster.resource_version() {
            return Err(changed(&cluster));
        }
        report.push(self.write(&derived, existing, &data, Some(project)).await?);
        self.save(&cluster, &migration::scrubbed(&cluster, &block, &data, Some(&derived)), report).await
    }

    /// Copies the referenced Secret's data to [`MIRROR_NAME`] in the Cluster's namespace.
    ///
    /// A mirror with the right data is never written, since that would restart control-plane pods.
    /// Without a reference there is nothing to do, and an older mirror stays.
    pub async fn mirror(&self, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let mut current = cluster.clone();
        for _ in 0..4 {
            match self.mirror_once(current).await {
                Err(error) if error.recovery() == Recovery::Reread => current = self.reread(cluster).await?,
                outcome => return outcome,
            }
        }
        self.mirror_once(current).await
    }

    async fn mirror_once(&self, cluster: Cluster) -> Result<Progress<Reconciled>> {
        let mut report = Report::new();
        let reference =
            Block::of(&cluster)?.reference.filter(|_| cluster.metadata.deletion_timestamp.is_none());
        let Some(to) = reference else { return Ok(Progress::Done(Reconciled::new(cluster, report))) };
        let namespace = &cluster.status.namespace_name;
        if namespace.is_empty() {
            return Ok(Progress::waiting("status.namespaceName to be set", RECHECK));
        }
        let existing = read::<Secret>(&self.client, namespace, MIRROR_NAME).await?;
        let (source, live) = futures::try_join!(self.source(&to), self.reread(&cluster))?;
        if table::references(&live) != table::references(&cluster)
            || live.metadata.deletion_timestamp.is_some()
        {
            return Err(changed(&cluster));
        }
        let data = SecretData::from(&source.ok_or_else(|| no_secret(&to.namespace, &to.name))?);
        match found(
            self.write(&CredentialsReference::new(namespace, MIRROR_NAME), existing, &data, None).await,
        )? {
            Some(change) => report.push(change),
            None => return Ok(Progress::waiting(format!("namespace {namespace} to be created"), RECHECK)),
        }
        Ok(Progress::Done(Reconciled::new(live, report)))
    }

    /// Once the [`FINALIZER`] is the last one on a Cluster that is being deleted, deletes the mirror and
    /// the derived Secret, then removes it. A Secret that another Cluster refers to is kept.
    pub async fn clean_up(&self, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let mut report = Report::new();
        let Some(live) = found(self.reread(cluster).await)?.filter(|live| finalizers::has(live, FINALIZER))
        else {
            return Ok(Progress::Done(Reconciled::new(cluster.clone(), report)));
        };
        if live.metadata.deletion_timestamp.is_none() {
            return Err(Error::invalid(format!(
                "Cluster {} is not being deleted, so it needs its credentials",
                live.name_any()
            )));
        }
        if let Some(other) = live.finalizers().iter().find(|finalizer| *finalizer != FINALIZER) {
            return Ok(Progress::waiting(format!("the finalizer {other} to be removed"), RECHECK));
        }
        let mut doomed = Vec::new();
        if names::is_label(&live.status.namespace_name) {
            doomed.push(CredentialsReference::new(&live.status.namespace_name, MIRROR_NAME));
        }
        for name in table::derived_names(&live).into_iter().filter(|name| names::is_subdomain(name)) {
            let derived = CredentialsReference::new(self.namespaces.home(), name);
            if self.client.secret(&derived.namespace, &derived.name).await?.is_none() {
                continue;
            }
            let mut user = None;
            self.for_each_cluster(|other| {
                if other.uid() != live.uid() && table::references(other).contains(&derived) {
                    user = Some(other.name_any());
                }
            })
            .await?;
            match user {
                Some(user) => {
                    report.push(change(&derived, Outcome::Skipped(format!("Cluster {user} refers to it"))));
                }
                None => doomed.push(derived),
            }
        }
        for secret in doomed {
            report.push(Ensurer::new(self.client.clone()).delete(&Desired::new(&blank(&secret))).await?);
        }
        let updater: &dyn Updater<Cluster> = &KubeUpdater::new(self.client.clone());
        let released = found(updater.update(&live, |cluster| finalizers::remove(cluster, FINALIZER)).await)?;
        Ok(Progress::Done(Reconciled::new(released.unwrap_or(live), report)))
    }

    /// The Secrets in the home namespace that are named like derived ones, but that no Cluster derives
    /// or refers to. This only reads, and fetches no Secret's data.
    pub async fn orphans(&self) -> Result<Vec<CredentialsReference>> {
        let home = self.namespaces.home();
        names::check_namespace(home)?;
        // Secrets come first: one made after this list cannot be taken for an orphan.
        let api = Api::<Secret>::namespaced(self.client.clone(), home);
        let secrets =
            call(format!("list the Secrets in {home}"), api.list_metadata(&ListParams::default())).await?;
        let prefixes: Vec<_> =
            PROVIDERS.iter().filter(|row| !row.fields.is_empty()).map(|row| row.secret_name("")).collect();
        let mut unused: BTreeSet<_> = secrets.iter().map(ResourceExt::name_any).collect();
        unused.retain(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        self.for_each_cluster(|cluster| {
            let referenced =
                table::references(cluster).into_iter().filter(|to| to.namespace == home).map(|to| to.name);
            for name in referenced.chain(table::derived_names(cluster)) {
                unused.remove(&name);
            }
        })
        .await?;
        Ok(unused.into_iter().map(|name| CredentialsReference::new(home, name)).collect())
    }

    async fn for_each_cluster(&self, mut visit: impl FnMut(&Cluster) + Send) -> Result<()> {
        let each = |cluster| {
            visit(&cluster);
            Ok(())
        };
        for_each_listed("list Clusters", &Api::all(self.client.clone()), ListParams::default(), each).await
    }

    async fn source(&self, to: &CredentialsReference) -> Result<Option<Secret>> {
        self.namespaces.check(to)?;
        read(&self.client, &to.namespace, &to.name).await
    }

    pub(crate) async fn reread(&self, cluster: &Cluster) -> Result<Cluster> {
        let updater: &dyn Updater<Cluster> = &KubeUpdater::new(self.client.clone());
        updater.refresh(cluster).await
    }

    async fn save(&self, before: &Cluster, after: &Cluster, report: &mut Report) -> Result<Cluster> {
        let saved = KubeUpdater::new(self.client.clone()).save(before, after).await?;
        if saved.resource_version() != before.resource_version() {
            report.push(Change::new("Cluster", None, saved.name_any(), Outcome::Updated));
        }
        Ok(saved)
    }

    /// A conflict is returned, not retried: the data must be worked out anew.
    async fn write(
        &self,
        at: &CredentialsReference,
        existing: Option<Secret>,
        data: &SecretData,
        project: Option<&String>,
    ) -> Result<Change> {
        let mut secret = existing.clone().unwrap_or_else(|| blank(at));
        if let Some(project) = project {
            secret.labels_mut().insert(PROJECT_LABEL.into(), project.clone());
        }
        if existing
            .as_ref()
            .is_some_and(|old| old.labels() == secret.labels() && SecretData::from(old) == *data)
        {
            return Ok(change(at, Outcome::Unchanged));
        }
        secret.data = Some(data.clone().into_wire());
        let (api, params) = (Api::namespaced(self.client.clone(), &at.namespace), PostParams::default());
        let action = format!("write Secret {}/{}", at.namespace, at.name);
        if existing.is_some() {
            call(action, api.replace(&at.name, &params, &secret)).await.map(|_| change(at, Outcome::Updated))
        } else {
            call(action, api.create(&params, &secret)).await.map(|_| change(at, Outcome::Created))
        }
    }
}

fn blank(at: &CredentialsReference) -> Secret {
    let metadata = ObjectMeta {
        name: Some(at.name.clone()),
        namespace: Some(at.namespace.clone()),
        ..ObjectMeta::default()
    };
    Secret { metadata, type_: Some("Opaque".into()), ..Secret::default() }
}

fn change(at: &CredentialsReference, outcome: Outcome) -> Change {
    Change::new("Secret", Some(&at.namespace), &at.name, outcome)
}

fn changed(cluster: &Cluster) -> Error {
    Error::new(ErrorKind::Conflict, format!("Cluster {} changed since it was read", cluster.name_any()))
}

impl fmt::Debug for CredentialsManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialsManager").field("namespaces", &self.namespaces).finish_non_exhaustive()
    }
}
