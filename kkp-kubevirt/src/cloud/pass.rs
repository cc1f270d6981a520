//! One pass over a Cluster's infra objects: observe, decide, act.
//!
//! The watches may decide that there is nothing to do. Any write is decided anew from the server.

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use kkp_core::__private::api::ready;
use kkp_core::ensure::Ensurer;
use kkp_core::{CloudContext, Cluster, ErrorKind, Outcome, Progress, Report, Result, Warning};

use super::act::Actor;
use super::decide::{AccountStep, Actions, Goal, decide};
use super::disputes::Disputes;
use super::finalizer::refuse_deleted;
use super::observe::Observer;
use super::plan;
use super::settings::Settings;
use super::snapshot::{InfraSnapshot, SeenNamespace, Snapshot};
use crate::csi::account::Account;
use crate::csi::trial::CsiServer;
use crate::desired::objects::InfraObjects;
use crate::infra::watches::Subscription;

pub(super) struct Pass<'a> {
    pub(super) context: &'a CloudContext,
    pub(super) cluster: &'a Cluster,
    pub(super) desired: &'a InfraObjects,
    pub(super) settings: &'a Settings,
    pub(super) csi_server: CsiServer<'a>,
    /// `None` if the CSI Secret is left to another program.
    pub(super) seed: Option<Ensurer>,
    pub(super) disputes: &'a Disputes,
}

/// Where a pass starts from.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    /// Nothing has been built, as far as the Cluster tells.
    Nothing,
    Watches(&'a Subscription),
    Server,
}

impl<'a> Start<'a> {
    pub(super) fn choose(watches: Option<&'a Subscription>, is_first: bool) -> Self {
        if is_first {
            watches.into_iter().for_each(Subscription::go_ahead_without_cache);
            return Self::Nothing;
        }
        watches.map_or(Self::Server, Self::Watches)
    }
}

#[derive(Default)]
pub(super) struct Passed {
    pub(super) report: Report,
    pub(super) warnings: Vec<Warning>,
    pub(super) next_pass_after: Option<Duration>,
    /// The CSI account as it was found.
    pub(super) account: Option<Account>,
}

impl Passed {
    pub(super) fn come_back_after(&mut self, delay: impl Into<Option<Duration>>) {
        self.next_pass_after = self.next_pass_after.into_iter().chain(delay.into()).min();
    }
}

impl Pass<'_> {
    pub(super) async fn plan(&self) -> Result<Progress<Report>> {
        let actions = ready!(decide(&self.goal(), self.observer(None).snapshot().await?)?);
        plan::report(&self.goal(), actions).map(Progress::Done)
    }

    pub(super) async fn run(&self, start: Start<'_>) -> Result<Progress<Passed>> {
        let snapshot = match start {
            Start::Nothing => self.observe_new().await?,
            Start::Watches(watches) => self.observer(Some(watches)).snapshot().await?,
            Start::Server => self.observer(None).snapshot().await?,
        };
        if !snapshot.is_cached {
            return Box::pin(self.decide_and_act(snapshot)).await;
        }
        if let Ok(Progress::Done(mut actions)) = decide(&self.goal(), snapshot)
            && actions.are_quiet()
        {
            return self.act(actions).await;
        }
        Box::pin(self.decide_and_act(self.observer(None).snapshot().await?)).await
    }

    async fn decide_and_act(&self, snapshot: Snapshot) -> Result<Progress<Passed>> {
        if matches!(snapshot.infra.namespace, SeenNamespace::Missing) {
            // A stale Cluster must not bring back a namespace that its clean-up has deleted.
            refuse_deleted(&self.context.updater().refresh(self.cluster).await?)?;
        }
        self.act(ready!(decide(&self.goal(), snapshot)?)).await
    }

    async fn act(&self, mut actions: Actions) -> Result<Progress<Passed>> {
        let mut passed = Passed::default();
        if let Ok(AccountStep::Keep { account, .. }) = &actions.account {
            passed.account = Some(Account::clone(account));
        }
        // Only passes that a watch brings can follow one another in a loop.
        if self.context.wake_handle().is_some() {
            let server = self.csi_server.infra.connection.server();
            for held_back in self.disputes.hold_back(server, &mut actions, Instant::now()) {
                passed.come_back_after(held_back.left);
                passed.warnings.push(held_back.warning);
            }
        }
        let actor = Actor {
            infra: self.csi_server.infra,
            seed: self.seed.as_ref(),
            seed_namespace: &self.cluster.status.namespace_name,
            desired: self.desired,
            csi_server: self.csi_server,
        };
        let acted = ready!(Box::pin(actor.apply(actions)).await?);
        passed.report = acted.report;
        passed.warnings.extend(acted.warnings);
        Ok(Progress::Done(passed))
    }

    /// A namespace that this creates is empty, which spares a first pass its reads.
    async fn observe_new(&self) -> Result<Snapshot> {
        let observer = self.observer(None);
        let infra = async {
            if self.create_namespace_unread().await? {
                return Ok(InfraSnapshot::empty(SeenNamespace::JustCreated, self.desired));
            }
            Box::pin(observer.read_infra()).await
        };
        Box::pin(observer.snapshot_with(infra)).await
    }

    async fn create_namespace_unread(&self) -> Result<bool> {
        if self.desired.is_shared() || self.desired.placement.asked_instead.is_some() {
            return Ok(false);
        }
        match self.csi_server.infra.ensurer().converge(&self.desired.namespace, None).await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(false),
            outcome => Ok(outcome?.change.outcome == Outcome::Created),
        }
    }

    fn goal(&self) -> Goal<'_> {
        Goal {
            cluster: self.cluster,
            desired: self.desired,
            wants_token: self.settings.csi.token,
            csi_server: self.csi_server.connection(),
        }
    }

    fn observer<'a>(&'a self, watches: Option<&'a Subscription>) -> Observer<'a> {
        Observer {
            infra: self.csi_server.infra,
            watches,
            seed: self.seed.as_ref(),
            seed_namespace: &self.cluster.status.namespace_name,
            desired: self.desired,
            wants_vmi_presets: self.settings.vmi_presets,
            has_used_cache: AtomicBool::new(false),
        }
    }
}
