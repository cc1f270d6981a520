//! One pass of the credentials controller over a Cluster.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::error::found;
use kkp_core::runtime::{Cache, ControllerOptions, Dependency, Next, Pass, Reconciler};
use kkp_core::{Cluster, Progress, Reconciled, Report, Result, WakeHandle};
use kube::ResourceExt;

use super::step::{Step, Summary, needed_step, summarize_foreign};
use super::users::CachedUsers;
use crate::manager::credentials_manager::{CredentialsManager, FINALIZER, MIRROR_NAME};
use crate::providers::block::{Block, references};
use crate::source::announcements::Announcements;
use crate::source::secret_source::secret_not_found;

/// How often the user's own source is read again, for changes that it has not announced.
const SOURCE_RESYNC: Duration = Duration::from_secs(300);

pub(super) struct CredentialsReconciler {
    pub(super) manager: CredentialsManager,
    pub(super) options: ControllerOptions,
    pub(super) secrets: Cache<Summary>,
    pub(super) users: CachedUsers,
    pub(super) announcements: Announcements,
    pub(super) wake_handle: WakeHandle,
}

impl CredentialsReconciler {
    /// Decides from the caches, and from what the user's own source has.
    async fn needed_step(&self, cluster: &Cluster) -> Result<Step> {
        let manager = &self.manager;
        let mut foreign = None;
        if let Some(source) = &manager.source {
            let mut secrets = references(cluster);
            secrets.retain(|to| manager.namespaces.check(to).is_ok());
            self.announcements.listen(&**source, &cluster.name_any(), secrets.clone(), &self.wake_handle);
            if let Some(to) = secrets.pop() {
                foreign = manager.read_from_source(&to).await?.map(|data| (to, summarize_foreign(&data)));
            }
        }
        Ok(needed_step(cluster, &manager.namespaces, |namespace, name| match &foreign {
            Some((to, summary)) if to.namespace == namespace && to.name == name => Some(*summary),
            _ => self.secrets.get(Some(namespace), name),
        }))
    }

    async fn take_step(&self, step: Step, cached: &Cluster) -> Result<Next> {
        let manager = &self.manager;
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

    /// Fails if the Cluster refers to a Secret that is missing, or that it may not use.
    async fn check_reference(&self, cluster: &Cluster) -> Result<()> {
        let manager = &self.manager;
        let Some(to) = Block::of(cluster)?.reference else { return Ok(()) };
        if self.secrets.get(Some(&to.namespace), &to.name).is_some() {
            return Ok(());
        }
        match manager.read_referenced(&to).await? {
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

    fn takes(&self, cluster: &Cluster) -> bool {
        self.options.takes(cluster)
    }

    fn needs_pass(&self, old: &Cluster, new: &Cluster) -> bool {
        // Clean-up writes an annotation itself, and reads none.
        let is_deleted = new.metadata.deletion_timestamp.is_some();
        old.spec != new.spec
            || old.labels() != new.labels()
            || (!is_deleted && old.annotations() != new.annotations())
            || old.finalizers() != new.finalizers()
            || old.metadata.deletion_timestamp != new.metadata.deletion_timestamp
            || old.status.namespace_name != new.status.namespace_name
    }

    fn dependencies(&self, cluster: &Cluster) -> Vec<Dependency> {
        let mut secrets: Vec<_> = references(cluster)
            .iter()
            .map(|to| Dependency::on::<Secret>(Some(&to.namespace), &to.name))
            .collect();
        let namespace = &cluster.status.namespace_name;
        if !namespace.is_empty() {
            secrets.push(Dependency::on::<Secret>(Some(namespace), MIRROR_NAME));
        }
        secrets
    }

    /// A wave of deletions holds up no rotation.
    async fn failure_domain(&self, cluster: &Cluster) -> String {
        cluster.metadata.deletion_timestamp.as_ref().map_or("", |_| "clean-up").into()
    }

    async fn reconcile(&self, cached: &Cluster, _pass: &Pass) -> Result<Next> {
        let manager = &self.manager;
        if cached.metadata.deletion_timestamp.is_some() {
            return if cached.finalizers() == [FINALIZER] {
                manager.clean_up_asking(cached, &self.users).await.map(conclude)
            } else {
                Ok(Next::Idle)
            };
        }
        let step = self.needed_step(cached).await?;
        let next = self.take_step(step, cached).await?;
        let follows_source = manager.source.is_some() && matches!(next, Next::Idle);
        Ok(if follows_source { Next::After(SOURCE_RESYNC) } else { next })
    }

    fn forget(&self, _namespace: Option<&str>, cluster: &str) {
        self.announcements.forget(cluster);
    }
}
