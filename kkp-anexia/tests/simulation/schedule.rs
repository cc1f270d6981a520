//! One seed's run: a storm of faults, and then a calm in which every Machine must reach its goal and stay there.

use std::pin::pin;
use std::time::Duration;

use futures::future::{join_all, select};
use kkp_anexia::Machine;
use kkp_anexia::kube::ResourceExt;
use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
use kkp_testkit::AnexiaSimulator as Engine;
use tokio::time::sleep;

use crate::controller::{Controller, Standing};
use crate::events;
use crate::limits::minutes;
use crate::stage::Stage;

/// A search for one of these names finds others too.
const NAMES: [&str; 3] = ["worker", "a-worker", "7-worker"];
/// They cover a task that hangs, an adoption grace, and the VM after that.
const MOST_CALM_PASSES: usize = 30;
const CALM_PAUSE: Duration = minutes(16);

pub(crate) struct Played {
    pub(crate) violation: Option<String>,
    pub(crate) history: Vec<String>,
}

pub(crate) fn play(seed: u64, keeps_history: bool) -> Played {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let controller = Controller::new(Stage::new(seed, keeps_history));
        let count = controller.stage.state().dice.usize(1..=NAMES.len());
        let machines: Vec<_> = NAMES[..count].iter().map(|name| add_machine(&controller, name)).collect();

        storm(&controller, &machines).await;
        controller.stage.tell(format_args!("* the faults stop"));
        controller.stage.state().fault_rate = 0;
        let goals = join_all(machines.iter().map(|machine| reach_goal(&controller, machine))).await;
        check_rest(&controller, &machines, &goals).await;

        let mut state = controller.stage.state();
        Played { violation: state.violation.take(), history: state.history.take().unwrap_or_default() }
    })
}

fn add_machine(controller: &Controller, name: &str) -> Machine {
    let mut network = NetworkSpec::new(Engine::VLAN);
    if controller.stage.state().dice.bool() {
        network.prefixes = vec![Engine::PREFIX_V4.into(), Engine::PREFIX_V6.into()];
    }
    let spec = AnexiaSpec::new(
        Engine::LOCATION,
        TemplateSpec::id(Engine::TEMPLATE),
        2,
        4096,
        DiskSpec::new(20),
        network,
    )
    .with_token(Engine::TOKEN)
    .with_ssh_public_key(
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJnMR1Blscn8+qu+tQd75TAEDdI2WONoFz6v51XXXtBs sample",
    );
    let mut machine = Machine::new("default", name, spec.into());
    machine.finalizers_mut().push("machine-delete-finalizer".into());
    controller.api.insert(machine)
}

async fn storm(controller: &Controller, machines: &[Machine]) {
    let stage = &controller.stage;
    let drive = async |machine| {
        let passes = stage.state().dice.usize(1..14);
        for _ in 0..passes {
            if stage.is_broken() || controller.pass(machine).await == Standing::Gone {
                return;
            }
            // Reservations lapse in the longer pauses.
            stage.pause_up_to(minutes(45)).await;
        }
    };
    // A second driver of the first Machine stands for a leader that has not noticed that it is one no more.
    let rival = machines.first().filter(|_| stage.state().dice.u8(..3) == 0);
    let drivers = join_all(machines.iter().chain(rival).map(&drive));
    let surroundings = async {
        loop {
            stage.pause_up_to(minutes(45)).await;
            events::let_one_happen(controller, machines).await;
        }
    };
    select(drivers, pin!(surroundings)).await;
}

/// The goal is one running VM with nothing beside it, or the Machine's end.
async fn reach_goal(controller: &Controller, machine: &Machine) -> Standing {
    let name = machine.name_any();
    for _ in 0..MOST_CALM_PASSES {
        if controller.stage.is_broken() {
            break;
        }
        let standing = controller.pass(machine).await;
        let is_reached = match &standing {
            Standing::Running(id) => {
                let state = controller.stage.state();
                state.ledger.live(&state.engine, &name).eq([id])
                    && state.ledger.leftovers(&state.engine, &name).count() == 0
            }
            Standing::Gone => true,
            Standing::OnItsWay => false,
        };
        if is_reached {
            return standing;
        }
        sleep(CALM_PAUSE).await;
    }
    controller.stage.state().require(Err(format!("Machine {name} does not reach its goal")));
    Standing::OnItsWay
}

/// One more round may tidy the record. The round after it writes nothing.
async fn check_rest(controller: &Controller, machines: &[Machine], goals: &[Standing]) {
    let round = async || {
        sleep(minutes(40)).await;
        join_all(machines.iter().map(|machine| controller.pass(machine))).await
    };
    let tidied = round().await;
    let writes = controller.stage.state().writes;
    let rested = round().await;

    let mut state = controller.stage.state();
    if tidied != goals || rested != goals {
        state.require(Err(format!("the Machines do not stay at {goals:?}")));
    }
    if state.writes != writes {
        state.require(Err("the Machines are at their goals, and the writes go on".into()));
    }
    for (machine, _) in machines.iter().zip(goals).filter(|(_, goal)| **goal == Standing::Gone) {
        let verdict = state.ledger.check_nothing_is_left(&state.engine, &machine.name_any());
        state.require(verdict);
    }
}
