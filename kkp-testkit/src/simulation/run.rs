//! One run of a scenario, from the controller's start until it is quiet.

use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinSet;

use super::mishap::{Mishap, is_work};
use super::recreate::recreate;
use super::scenario::Scenario;
use crate::error::{Context, Error, Result};
use crate::proxy::fault::Trap;
use crate::proxy::requests::{Request, Verb};
use crate::proxy::server::Proxy;
use crate::wait::eventually;

/// Stands for the run's name in an outcome.
const ANY_NAME: &str = "NAME";

pub(super) struct Run<S> {
    pub(super) scenario: S,
    name: String,
    quiet_period: Duration,
    controller: JoinSet<()>,
}

impl<S: Scenario> Run<S> {
    pub(super) fn new(scenario: S, name: String, quiet_period: Duration) -> Self {
        for proxy in scenario.proxies() {
            proxy.take_requests();
        }
        Self { scenario, name, quiet_period, controller: JoinSet::new() }
    }

    fn start(&mut self) {
        let controller = self.scenario.controller();
        self.controller.spawn(async { drop(controller.await) });
    }

    /// The writes that each proxy has seen.
    pub(super) fn writes(&self) -> Vec<Vec<Request>> {
        let proxies = self.scenario.proxies();
        proxies
            .iter()
            .map(|proxy| proxy.requests().iter().filter(|request| is_work(request)).cloned().collect())
            .collect()
    }

    pub(super) async fn undisturbed(&mut self) -> Result<Value> {
        self.start();
        let outcome =
            eventually("the work to end and the controller to rest", async || self.outcome_at_rest().await)
                .await?;
        self.check_safety("at the end").await?;
        Ok(outcome)
    }

    /// Tells whether the mishap happened: a run may make fewer writes than the clean one.
    pub(super) async fn disturbed(&mut self, mishap: Mishap, expected: &Value) -> Result<bool> {
        let proxies = self.scenario.proxies().into_iter().enumerate();
        let traps: Vec<_> =
            proxies.filter_map(|(index, proxy)| Some(proxy.inject(mishap.rule(index)?))).collect();
        self.start();
        if mishap.is_crash() && self.is_caught_in(&traps).await? {
            self.crash_and_restart(mishap).await?;
        }
        self.until_at_rest_with(expected).await?;
        self.check_safety("at the end").await?;
        Ok(is_hit(&traps))
    }

    async fn is_caught_in(&self, traps: &[Trap]) -> Result<bool> {
        let look = async || {
            if is_hit(traps) {
                return Some(true);
            }
            self.outcome_at_rest().await.map(|_| is_hit(traps))
        };
        eventually("the write, or the end of the work", look).await
    }

    async fn crash_and_restart(&mut self, mishap: Mishap) -> Result<()> {
        self.controller.shutdown().await;
        self.check_safety("after the crash").await?;
        if let Mishap::RecreatedAfter(_) = mishap
            && let Some((api, name)) = self.scenario.object()
        {
            recreate(&api, &name).await.to(format!("make {name} again"))?;
        }
        self.start();
        Ok(())
    }

    async fn until_at_rest_with(&self, expected: &Value) -> Result<()> {
        let look = async || self.outcome_at_rest().await.filter(|outcome| outcome == expected);
        if eventually("the clean run's outcome", look).await.is_ok() {
            return Ok(());
        }
        Err(Error::new(match self.outcome().await {
            None => "the work never ends".into(),
            Some(outcome) if outcome == *expected => "the controller never rests".into(),
            Some(outcome) => format!("it ends in {outcome}, and the clean run in {expected}"),
        }))
    }

    async fn check_safety(&self, when: &str) -> Result<()> {
        if self.scenario.is_safe().await {
            Ok(())
        } else {
            Err(Error::new(format!("the scenario is not safe {when}")))
        }
    }

    async fn outcome(&self) -> Option<Value> {
        let text = self.scenario.outcome().await?.to_string();
        serde_json::from_str(&text.replace(&self.name, ANY_NAME)).ok()
    }

    /// The outcome, if it lasts through the quiet period, in which the controller only watches.
    async fn outcome_at_rest(&self) -> Option<Value> {
        let outcome = self.outcome().await?;
        let requests = self.requests_but_watches();
        tokio::time::sleep(self.quiet_period).await;
        self.outcome().await.filter(|later| *later == outcome && self.requests_but_watches() == requests)
    }

    fn requests_but_watches(&self) -> usize {
        let seen = self.scenario.proxies().into_iter().map(Proxy::requests);
        seen.map(|requests| requests.len() - requests.count(Verb::Watch)).sum()
    }
}

fn is_hit(traps: &[Trap]) -> bool {
    traps.iter().any(|trap| trap.hits() > 0)
}
