//! The Machines' store, with conflicts and lost saves.

use std::sync::Arc;
use std::time::Duration;

use kkp_anexia::kube::ResourceExt;
use kkp_anexia::{Error, ErrorKind, Machine, MemoryUpdater, Result, async_trait};
use kkp_core::{MachineUpdater, Updater};

use crate::gist::Gist;
use crate::stage::Stage;

const LATENCY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// Someone else writes an annotation first.
    Conflict,
    SaveLost,
    AnswerLost,
}

#[derive(Clone)]
pub(crate) struct ApiServer {
    stage: Stage,
    stored: Arc<MemoryUpdater<Machine>>,
}

fn outage() -> Error {
    Error::new(ErrorKind::Unavailable, "the API server does not answer")
}

impl ApiServer {
    pub(crate) fn new(stage: Stage) -> Self {
        Self { stage, stored: Arc::default() }
    }

    pub(crate) fn insert(&self, machine: Machine) -> Machine {
        self.stored.insert(machine)
    }

    /// A way in that has no faults, and takes no time.
    pub(crate) fn direct(&self) -> &MachineUpdater {
        &*self.stored
    }

    async fn store(&self, before: &Machine, after: &Machine) -> Result<Machine> {
        let saved = self.stored.save(before, after).await?;
        if saved.resource_version() != before.resource_version() {
            let name = saved.name_any();
            let status = saved.status.provider_status.to_string();
            let mut state = self.stage.state();
            state.writes += 1;
            state.tell(format_args!("  {name} is saved: {}", Gist(&saved.status.provider_status)));
            let verdict = state.ledger.note_status(&name, &status);
            state.require(verdict);
        }
        Ok(saved)
    }
}

#[async_trait]
impl Updater<Machine> for ApiServer {
    async fn read(&self, machine: &Machine) -> Result<Machine> {
        let stored = self.stored.read(machine).await;
        self.stage.pause_up_to(LATENCY).await;
        if self.stage.state().roll(&[true, false, false]) == Some(true) { Err(outage()) } else { stored }
    }

    async fn save(&self, before: &Machine, after: &Machine) -> Result<Machine> {
        self.stage.pause_up_to(LATENCY).await;
        let fault = self.stage.state().roll(&[Fault::Conflict, Fault::SaveLost, Fault::AnswerLost]);
        if let Some(fault) = fault {
            self.stage.tell(format_args!("  {fault:?}: the save of {}", before.name_any()));
        }
        match fault {
            Some(Fault::SaveLost) => return Err(outage()),
            Some(Fault::Conflict) => {
                let mark = self.stage.state().dice.u32(..).to_string();
                let annotate =
                    |live: &mut Machine| drop(live.annotations_mut().insert("touched".into(), mark.clone()));
                self.direct().update(before, annotate).await?;
            }
            _ => {}
        }
        let saved = self.store(before, after).await;
        self.stage.pause_up_to(LATENCY).await;
        if fault == Some(Fault::AnswerLost) { Err(outage()) } else { saved }
    }
}
