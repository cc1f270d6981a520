//! Every Engine request and every status write of create and of clean-up is failed before it acts, has
//! its reply lost, and has the caller's future dropped before and after it acts.

use std::time::Duration;

use futures::{StreamExt, stream};
use kkp_anexia::{
    AnexiaMachineProvider, ErrorKind, InstanceStatus, Machine, MachineContext, MachineProvider, Result,
    UserData,
};
use kkp_testkit::{AnexiaSimulator as Sim, ControlPlane, Fault, Proxy, Request, Rule, Verb};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::json;

use crate::fixture::{PATIENCE, is_provision, provider, spec};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Create,
    CleanUp,
}

struct Rig {
    engine: Sim,
    api_proxy: Proxy,
    provider: AnexiaMachineProvider,
    context: MachineContext,
    machine: Machine,
    machines: Api<Machine>,
}

impl Rig {
    /// Nothing in the Engine takes time, so that each run makes the same requests in the same order.
    async fn new(name: &str) -> Self {
        let (plane, engine) = (ControlPlane::shared().await.unwrap(), Sim::start().await.unwrap());
        engine.set_timing(|timing| (timing.task, timing.search_lag, timing.address_lag) = Default::default());
        let ((api_proxy, access), machines) =
            (plane.proxy().await.unwrap(), Api::namespaced(plane.client().unwrap(), "default"));
        let mut machine = Machine::new("default", name, spec().into());
        machine.metadata.finalizers = Some(vec!["machine-delete-finalizer".into()]);
        let machine = machines.create(&PostParams::default(), &machine).await.unwrap();
        let (provider, context) =
            (provider(&engine, Duration::from_secs(3)), MachineContext::new(access.client().unwrap()));
        Self { engine, api_proxy, provider, context, machine, machines }
    }

    async fn create(&self) -> Result<InstanceStatus> {
        Ok(self.provider.create(&self.context, &self.machine, &UserData::default()).await?.status)
    }

    /// Goes on until the step is done or fails.
    async fn attempt(&self, step: Step) -> Result<()> {
        match step {
            Step::Create => while self.create().await? != InstanceStatus::Running {},
            Step::CleanUp => while !self.provider.clean_up(&self.context, &self.machine).await?.is_done() {},
        }
        Ok(())
    }

    async fn finish_creating(&self) {
        self.provider
            .create_and_wait(&self.context, &self.machine, &UserData::default(), PATIENCE)
            .await
            .unwrap();
    }

    async fn mark_deleted(&self) {
        self.machines
            .delete(self.machine.metadata.name.as_ref().unwrap(), &DeleteParams::default())
            .await
            .unwrap();
    }

    async fn prepare(&self, step: Step) {
        if step == Step::CleanUp {
            self.finish_creating().await;
            self.mark_deleted().await;
        }
        self.engine.proxy().take_requests();
        self.api_proxy.take_requests();
    }
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the sweep takes their combinations")]
struct Case {
    step: Step,
    at_engine: bool,
    index: usize,
    fault: Fault,
    /// Whether the Machine is deleted at the fault, instead of being built to the end.
    deleted: bool,
    /// Whether a hanging request is let through, instead of its caller being dropped.
    resumed: bool,
    /// Whether a new VM shows late in searches, and its addresses later still.
    lagging: bool,
}

/// Tells whether a search missed a VM that existed.
async fn check((number, case): (usize, Case)) -> bool {
    let mut rig = Rig::new(&format!("{:?}-{number}", case.step).to_lowercase()).await;
    rig.prepare(case.step).await;
    if case.lagging {
        rig.engine.set_timing(|timing| {
            timing.search_lag = Duration::from_millis(500);
            timing.address_lag = Duration::from_millis(700);
        });
    }
    let rule = Rule::new(case.fault.clone()).after(case.index);
    let trap = if case.at_engine {
        rig.engine.proxy().inject(rule)
    } else {
        rig.api_proxy.inject(rule.matching(Request::is_write))
    };
    let mut attempt = Box::pin(rig.attempt(case.step));
    if matches!(case.fault, Fault::Hang | Fault::HangReply) {
        tokio::select! {
            ended = &mut attempt => panic!("{case:?} was not reached: {ended:?}"),
            hit = trap.hit() => hit.unwrap(),
        }
        if case.resumed {
            rig.mark_deleted().await;
            trap.release();
            attempt.as_mut().await.ok();
        }
    } else {
        let error = attempt.as_mut().await.unwrap_err();
        assert_eq!(error.terminal_reason(), None, "{case:?}: {error}");
    }
    drop(attempt);
    let has_vm = !rig.engine.vms().is_empty();
    if has_vm {
        // However long this process is paused, the lag stays below the grace period.
        rig.provider = provider(&rig.engine, PATIENCE);
    }

    if case.step == Step::Create && !case.deleted {
        rig.finish_creating().await;
        assert_eq!(rig.engine.vms().len(), 1, "{case:?}");
    }
    rig.mark_deleted().await;
    rig.provider.clean_up_and_wait(&rig.context, &rig.machine, PATIENCE).await.unwrap();
    assert!(rig.engine.vms().is_empty(), "{case:?}");
    let searches =
        rig.engine.proxy().requests().iter().filter(|request| request.path.contains("search")).count();
    has_vm && searches > 1
}

async fn check_all(step: Step, expected: (usize, usize)) {
    let clean = Rig::new(&format!("{step:?}-clean").to_lowercase()).await;
    clean.prepare(step).await;
    clean.attempt(step).await.unwrap();
    let counts = (clean.engine.proxy().requests().len(), clean.api_proxy.requests().count(Verb::Patch));
    assert_eq!(counts, expected);
    let mut cases = Vec::new();
    for (at_engine, index) in
        (0..counts.0).map(|index| (true, index)).chain((0..counts.1).map(|index| (false, index)))
    {
        for fault in [Fault::status(500), Fault::LoseReply, Fault::Hang, Fault::HangReply] {
            let case = Case {
                step,
                at_engine,
                index,
                fault: fault.clone(),
                deleted: false,
                resumed: false,
                lagging: false,
            };
            if step == Step::Create {
                cases.push(Case { deleted: true, ..case.clone() });
                cases.extend(matches!(fault, Fault::Hang | Fault::HangReply).then(|| Case {
                    deleted: true,
                    resumed: true,
                    ..case.clone()
                }));
            }
            cases.push(case);
        }
    }
    if step == Step::Create {
        let lagging: Vec<_> = cases.iter().map(|case| Case { lagging: true, ..case.clone() }).collect();
        cases.extend(lagging);
    }
    let missed: Vec<_> =
        stream::iter(cases.into_iter().enumerate()).map(check).buffer_unordered(8).collect().await;
    assert!(step == Step::CleanUp || missed.contains(&true), "no case met the search lag");
}

#[tokio::test]
async fn no_fault_in_create_doubles_or_leaks_a_vm() {
    check_all(Step::Create, (5, 3)).await;
}

#[tokio::test]
async fn no_fault_in_clean_up_leaks_a_vm() {
    check_all(Step::CleanUp, (2, 2)).await;
}

#[tokio::test]
async fn of_racing_processes_one_provisions() {
    let rig = Rig::new("raced").await;
    let (racers, user_data) = ([(); 8].map(|()| provider(&rig.engine, PATIENCE)), UserData::default());
    let built = futures::future::try_join_all(
        racers.iter().map(|racer| racer.create_and_wait(&rig.context, &rig.machine, &user_data, PATIENCE)),
    );
    assert!(built.await.unwrap().iter().all(|instance| instance.id == rig.engine.vms()[0].id));
    assert_eq!(rig.engine.proxy().requests().iter().filter(|request| is_provision(request)).count(), 1);
}

#[tokio::test]
async fn waiting_for_the_vm_of_a_deleted_machine_ends_at_once() {
    let rig = Rig::new("deleted-early").await;
    rig.create().await.unwrap();
    rig.mark_deleted().await;
    let user_data = UserData::default();
    let refusal =
        rig.provider.create_and_wait(&rig.context, &rig.machine, &user_data, PATIENCE).await.unwrap_err();
    assert_eq!(refusal.recovery(), kkp_core::Recovery::FixInput, "{refusal}");
}

#[tokio::test]
async fn a_machine_that_is_handed_over_meanwhile_is_not_provisioned() {
    let rig = Rig::new("handed-over").await;
    let intent = rig.api_proxy.inject(Rule::new(Fault::Hang).matching(Request::is_write));
    let hand_over = async {
        intent.hit().await.unwrap();
        let relabel = Patch::Merge(json!({"metadata": {"labels": {"machine.k8s.io/controller": "go"}}}));
        rig.machines.patch("handed-over", &PatchParams::default(), &relabel).await.unwrap();
        intent.release();
    };
    assert_eq!(tokio::join!(rig.create(), hand_over).0.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(rig.engine.vms().is_empty());
}
