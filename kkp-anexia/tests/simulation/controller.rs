//! Drives the provider as a machine controller does, in a process that is restarted now and then.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures::future::{Either, select};
use kkp_anexia::__private::config_on;
use kkp_anexia::kube::ResourceExt;
use kkp_anexia::{
    AnexiaMachineProvider, InstanceStatus, Machine, MachineContext, MachineProvider, MemorySecrets, Progress,
    Result, UserData,
};
use tokio::sync::Notify;

use crate::api_server::ApiServer;
use crate::stage::Stage;

/// Where a Machine stands after a pass.
#[derive(Debug, PartialEq)]
pub(crate) enum Standing {
    /// With the VM's identifier.
    Running(String),
    Gone,
    OnItsWay,
}

pub(crate) struct Controller {
    pub(crate) stage: Stage,
    pub(crate) api: ApiServer,
    context: MachineContext,
    provider: Mutex<AnexiaMachineProvider>,
    killed: Notify,
}

fn new_provider(stage: &Stage) -> AnexiaMachineProvider {
    let config = config_on(Arc::new(stage.clone()), "http://engine.invalid".parse().unwrap());
    AnexiaMachineProvider::new(MemorySecrets::new(), config).unwrap()
}

impl Controller {
    pub(crate) fn new(stage: Stage) -> Self {
        let api = ApiServer::new(stage.clone());
        let context = MachineContext::detached(Arc::new(api.clone()));
        Self { provider: Mutex::new(new_provider(&stage)), stage, api, context, killed: Notify::new() }
    }

    /// Drops every pass, and all that the provider has in memory.
    pub(crate) fn restart(&self) {
        *self.provider.lock().unwrap() = new_provider(&self.stage);
        self.killed.notify_waiters();
    }

    /// A pass, which may be dropped at any `await`.
    pub(crate) async fn pass(&self, machine: &Machine) -> Standing {
        let name = machine.name_any();
        let awaits = {
            let mut state = self.stage.state();
            if state.is_unlucky() { state.dice.usize(1..30) } else { usize::MAX }
        };
        let work = pin!(dropped_after(awaits, self.reconcile(machine)));
        let Either::Right((Some(outcome), _)) = select(pin!(self.killed.notified()), work).await else {
            self.stage.tell(format_args!("{name}: the pass is dropped"));
            return Standing::OnItsWay;
        };
        match &outcome {
            Ok(standing) => self.stage.tell(format_args!("{name}: {standing:?}")),
            Err(error) => self.stage.tell(format_args!("{name}: {error}")),
        }
        outcome.unwrap_or(Standing::OnItsWay)
    }

    async fn reconcile(&self, machine: &Machine) -> Result<Standing> {
        let Ok(machine) = self.api.direct().read(machine).await else { return Ok(Standing::Gone) };
        let provider = self.provider.lock().unwrap().clone();
        if machine.metadata.deletion_timestamp.is_some() {
            return self.delete(&provider, &machine).await;
        }
        let instance = match provider.get(&self.context, &machine).await? {
            Some(instance) => instance,
            None => provider.create(&self.context, &machine, &UserData::default()).await?,
        };
        Ok(if instance.status == InstanceStatus::Running {
            Standing::Running(instance.id)
        } else {
            Standing::OnItsWay
        })
    }

    async fn delete(&self, provider: &AnexiaMachineProvider, machine: &Machine) -> Result<Standing> {
        let Progress::Done(()) = provider.clean_up(&self.context, machine).await? else {
            return Ok(Standing::OnItsWay);
        };
        self.context.updater().update(machine, |live| live.finalizers_mut().clear()).await?;
        let mut state = self.stage.state();
        let verdict = state.ledger.check_nothing_is_left(&state.engine, &machine.name_any());
        state.require(verdict);
        Ok(Standing::Gone)
    }
}

/// `None` once the work has been woken this often.
async fn dropped_after<T>(mut awaits: usize, work: impl Future<Output = T>) -> Option<T> {
    let mut work = Box::pin(work);
    let poll = |context: &mut std::task::Context| {
        if awaits == 0 {
            return Poll::Ready(None);
        }
        awaits -= 1;
        work.as_mut().poll(context).map(Some)
    };
    poll_fn(poll).await
}
