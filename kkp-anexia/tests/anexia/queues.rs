//! What calls wait for: a VLAN's turn, a token's pause, and a shutdown.

use std::time::Duration;

use kkp_anexia::engine::ReserveRequest;
use kkp_anexia::{AnexiaMachineProvider, EngineClient, Machine, UserData};
use kkp_core::Recovery;
use kkp_core::runtime::{ControllerOptions, MachineController};
use kkp_testkit::{AnexiaSimulator as Sim, ControlPlane, Fault, Request, Rule, eventually};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use tokio::sync::oneshot;

use crate::fixture::{POLL, config, is_provision, spec};

fn is_reservation(request: &Request) -> bool {
    request.path.contains("reserve")
}

async fn controlled(
    name: &str,
    engine: &Sim,
    options: ControllerOptions,
) -> (MachineController, Api<Machine>) {
    let plane = ControlPlane::shared().await.unwrap();
    plane.create_namespace(name).await.unwrap();
    let client = plane.client().unwrap();
    let controller = MachineController::new(client.clone(), name, UserData::default())
        .with_provider(AnexiaMachineProvider::new(client.clone(), config(engine)).unwrap())
        .with_poll_interval(POLL)
        .with_options(options);
    (controller, Api::namespaced(client, name))
}

async fn add(machines: &Api<Machine>, name: &str) {
    let namespace = machines.namespace().unwrap();
    let mut machine = Machine::new(namespace, name, spec().into());
    machine.labels_mut().insert("machine.k8s.io/controller".into(), namespace.into());
    machines.create(&PostParams::default(), &machine).await.unwrap();
}

#[tokio::test]
async fn a_hung_reservation_holds_up_no_other_vlan() {
    let engine = Sim::start().await.unwrap();
    let client = EngineClient::new(Sim::TOKEN, config(&engine)).unwrap();
    let hung = engine.proxy().inject(Rule::new(Fault::Hang).matching(is_reservation));
    let reserve =
        async |vlan| client.reserve_addresses(&ReserveRequest::new(Sim::LOCATION, vlan)).await.unwrap();
    let elsewhere = async {
        hung.hit().await.unwrap();
        reserve(Sim::BARE_VLAN).await;
        hung.release();
    };
    let (first, second, ()) = tokio::join!(reserve(Sim::VLAN), reserve(Sim::VLAN), elsewhere);
    assert_ne!(first[0].ip, second[0].ip);
}

#[tokio::test]
async fn a_hung_reservation_holds_up_no_deletion() {
    let engine = Sim::start().await.unwrap();
    let (controller, machines) =
        controlled("hung-vlan", &engine, ControllerOptions::new().with_workers(2)).await;
    let test = async {
        add(&machines, "old").await;
        eventually("its VM", async || machines.get("old").await.ok()?.status.addresses.pop()).await.unwrap();
        let hung = engine.proxy().inject(Rule::new(Fault::Hang).matching(is_reservation));
        for number in 0..6 {
            add(&machines, &format!("new-{number}")).await;
        }
        hung.hit().await.unwrap();
        machines.delete("old", &DeleteParams::default()).await.unwrap();
        eventually("the Machine to go", async || {
            machines.get_opt("old").await.unwrap().is_none().then_some(())
        })
        .await
        .unwrap();
    };
    tokio::select! { _ = controller.run(std::future::pending()) => panic!("it stopped"), () = test => {} }
    assert!(engine.vms().is_empty());
}

#[tokio::test]
async fn a_long_retry_after_is_kept_in_full_by_every_call_with_that_token() {
    let engine = Sim::start().await.unwrap();
    let client = EngineClient::new(Sim::TOKEN, config(&engine)).unwrap();
    let headers = vec![("retry-after".into(), "1800".into())];
    engine.proxy().inject(Rule::new(Fault::Reply { status: 429, headers, body: String::new() }));
    for client in [client.clone(), client] {
        let Recovery::Retry { after: Some(after) } =
            client.templates(&Sim::LOCATION.into()).await.unwrap_err().recovery()
        else {
            panic!("it advises no pause");
        };
        assert!(after > Duration::from_secs(1700));
    }
    assert_eq!(engine.proxy().requests().len(), 1);
}

#[tokio::test]
async fn a_provision_call_in_flight_outlasts_the_shutdown_grace() {
    let engine = Sim::start().await.unwrap();
    let options = ControllerOptions::new().with_shutdown_grace(Duration::ZERO);
    let (controller, machines) = controlled("in-flight", &engine, options).await;
    let reply = engine.proxy().inject(Rule::new(Fault::HangReply).matching(is_provision));
    let (stop, stopped) = oneshot::channel::<()>();
    let test = async {
        add(&machines, "late").await;
        reply.hit().await.unwrap();
        drop(stop);
        // A round trip, during which a controller that did not wait would have ended.
        machines.get("late").await.unwrap();
        reply.release();
    };
    tokio::join!(controller.run(async { drop(stopped.await) }), test).0.unwrap();
    assert_ne!(
        machines.get("late").await.unwrap().status.provider_status["provisioningID"]
            .as_str()
            .unwrap_or_default(),
        ""
    );
}
