//! What happens around the provider, at any moment.

use jiff::SignedDuration;
use kkp_anexia::Machine;
use kkp_anexia::k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kkp_anexia::kube::ResourceExt;

use crate::controller::Controller;
use crate::limits::CLOCK_ERROR;
use crate::stage::State;

#[derive(Clone, Copy)]
enum Event {
    Restart,
    ClockJump,
    MachineDeleted,
    VmDeletedByHand,
    TasksForgotten,
    ForeignVm,
}

pub(crate) async fn let_one_happen(controller: &Controller, machines: &[Machine]) {
    use Event::{ClockJump, ForeignVm, MachineDeleted, Restart, TasksForgotten, VmDeletedByHand};
    let stage = &controller.stage;
    let events =
        [Restart, Restart, ClockJump, MachineDeleted, VmDeletedByHand, TasksForgotten, ForeignVm, ForeignVm];
    let event = stage.state().dice.choice(events).unwrap();
    let machine = stage.state().dice.choice(machines).unwrap();
    match event {
        Restart => {
            stage.tell(format_args!("* the process restarts"));
            controller.restart();
        }
        MachineDeleted => {
            stage.tell(format_args!("* Machine {} is deleted", machine.name_any()));
            let now = stage.state().wall_clock();
            let delete = |live: &mut Machine| live.metadata.deletion_timestamp = Some(Time(now));
            controller.api.direct().update(machine, delete).await.ok();
        }
        ClockJump => stage.state().jump_clock(),
        VmDeletedByHand => stage.state().delete_vm_by_hand(&machine.name_any()),
        TasksForgotten => stage.state().forget_tasks(),
        ForeignVm => stage.state().add_foreign_vm(&machine.name_any()),
    }
}

impl State {
    fn jump_clock(&mut self) {
        let limit = CLOCK_ERROR.as_secs().cast_signed();
        let error = SignedDuration::from_secs(self.dice.i64(-limit..=limit));
        self.clock_error = error;
        self.tell(format_args!("* the clock jumps, and is off by {error:#}"));
    }

    fn delete_vm_by_hand(&mut self, machine: &str) {
        let Some(id) = self.ledger.live(&self.engine, machine).next().map(String::from) else { return };
        self.tell(format_args!("* VM {id} is removed by hand"));
        self.engine.remove_vm(&id);
    }

    fn forget_tasks(&mut self) {
        self.tell(format_args!("* the Engine forgets its tasks"));
        self.engine.forget_tasks();
        self.ledger.note_forgotten_tasks();
    }

    /// It has the Machine's name, or an address that the provider once had. Nothing could tell one with both from ours.
    fn add_foreign_vm(&mut self, machine: &str) {
        let address = self.engine.free_address().filter(|_| self.dice.u8(..4) > 0);
        let was_ours = address.is_some_and(|address| self.reserved.contains(&address.to_string()));
        let name = if was_ours { format!("123456-their-{machine}") } else { format!("654321-{machine}") };
        let id = self.engine.add_vm(&name, address.as_slice());
        self.tell(format_args!("* the foreign VM {id} appears, as {name} with {address:?}"));
        self.ledger.foreign.insert(id);
    }
}
