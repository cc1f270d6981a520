//! The Engine client against the simulator.

use std::time::Duration;

use futures::TryStreamExt;
use kkp_anexia::engine::{
    AddressStatus, Disk, Nic, PowerAction, PowerState, ProvisionRequest, ReserveRequest, Task, TaskState,
};
use kkp_anexia::{EngineClient, EngineConfig, ErrorKind, UserData};
use kkp_core::Recovery;
use kkp_testkit::{AnexiaSimulator as Sim, Fault, Rule};
use serde_json::json;

use crate::fixture::{KEY, PATIENCE, POLL, config};

async fn start() -> (Sim, EngineClient) {
    let engine = Sim::start().await.unwrap();
    let client = EngineClient::new(format!("{}\r\n", Sim::TOKEN), config(&engine)).unwrap();
    (engine, client)
}

fn order() -> ProvisionRequest {
    ProvisionRequest::new(Sim::LOCATION, Sim::TEMPLATE, "vm", 2, 2048, Disk::new(10)).with_ssh_key(KEY)
}

fn reply(status: u16, header: (&str, &str), body: &str) -> Fault {
    Fault::Reply { status, headers: vec![(header.0.into(), header.1.into())], body: body.into() }
}

#[tokio::test]
async fn every_endpoint_is_understood() {
    let ((_engine, client), location, vlan) = (start().await, Sim::LOCATION.into(), Sim::VLAN.into());
    assert_eq!(client.locations(Some("")).try_collect::<Vec<_>>().await.unwrap()[0].latitude, Some(48.2));
    assert_eq!(client.vlans(None).try_collect::<Vec<_>>().await.unwrap().len(), 2);
    assert!(client.vlan(&vlan).await.unwrap().vm_provisioning);
    assert_eq!(client.disk_types(&location).await.unwrap()[0].iops, 900);
    assert_eq!(client.free_addresses(&location, &vlan).try_collect::<Vec<_>>().await.unwrap().len(), 250);
    for (build, found) in [(None, "b10"), (Some("latest"), "b10"), (Some("b9"), "b9"), (Some("beta"), "beta")]
    {
        assert_eq!(client.find_template(&location, Sim::TEMPLATE_NAME, build).await.unwrap().build, found);
    }
    assert_eq!(
        client.find_template(&location, "Flatcar", None).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );

    let address =
        client.reserve_addresses(&ReserveRequest::new(Sim::LOCATION, Sim::VLAN)).await.unwrap().remove(0);
    assert_eq!(client.address(&address.id).await.unwrap().status, AddressStatus::Reserved);
    let task = client.provision(&order().with_nic(Nic::new(Sim::VLAN, [address.ip]))).await.unwrap();
    let mut progress = 0;
    let vm =
        client.wait_for_task(&task, POLL, PATIENCE, |reading| progress = reading.progress).await.unwrap().vm;
    assert_eq!(progress, 100);
    assert_eq!(client.vm(&vm).await.unwrap().disks[0].size_gb.to_string(), "9.5");
    assert_eq!(client.search_vms("%-v_").try_next().await.unwrap().unwrap().tags, ["a", "b"]);
    let power = client.set_power(&vm, PowerAction::HardShutdown).await.unwrap();
    assert_eq!(client.power_task(&vm, &power.id).await.unwrap().progress, 100);
    assert_eq!(client.power_state(&vm).await.unwrap(), PowerState::Off);
    client.wait_for_task(&client.deprovision(&vm).await.unwrap(), POLL, PATIENCE, |_| ()).await.unwrap();
    assert_eq!(client.vm(&vm).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn only_safe_calls_are_repeated() {
    let (engine, client) = start().await;
    let (proxy, location) = (engine.proxy(), Sim::LOCATION.into());
    for fault in [
        reply(429, ("retry-after", "0"), ""),
        reply(429, ("retry-after", "Thu, 01 Jan 2015 00:00:00 GMT"), ""),
        Fault::status(502),
        Fault::LoseReply,
    ] {
        proxy.inject(Rule::new(fault.clone()).times(2));
        client.templates(&location).await.unwrap();
        assert_eq!(proxy.take_requests().len(), 3);
        proxy.inject(Rule::new(fault));
        assert!(matches!(client.provision(&order()).await.unwrap_err().recovery(), Recovery::Retry { .. }));
        assert_eq!(proxy.take_requests().len(), 1);
    }
    proxy.inject(Rule::new(Fault::status(409)));
    assert_eq!(
        client.reserve_addresses(&ReserveRequest::new(Sim::LOCATION, Sim::VLAN)).await.unwrap().len(),
        1
    );
    proxy.inject(Rule::new(Fault::status(500)).times(5));
    assert_eq!(client.templates(&location).await.unwrap_err().http_status(), Some(500));
}

#[tokio::test]
async fn identifiers_stay_in_their_segment_and_the_token_on_its_host() {
    let ((engine, client), elsewhere) = (start().await, Sim::start().await.unwrap());
    for id in ["", ".", "..", "a\n"] {
        assert_eq!(client.deprovision(&id.into()).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    client.deprovision(&"../a?b#%2e".into()).await.unwrap_err();
    let seen = engine.proxy().take_requests();
    assert_eq!((seen.len(), seen[0].path.rsplit_once("vm.json/").unwrap().1), (1, "..%2Fa%3Fb%23%252e"));

    engine.proxy().inject(Rule::new(reply(307, ("location", elsewhere.url().as_str()), "")));
    assert!(client.vm(&"a".into()).await.unwrap_err().to_string().contains("redirects are not followed"));
    assert!(elsewhere.proxy().requests().is_empty());
}

#[tokio::test]
async fn bad_replies_are_bounded_and_echo_no_secret() {
    let engine = Sim::start().await.unwrap();
    let client = EngineClient::new(Sim::TOKEN, config(&engine).with_retries(0)).unwrap();
    let echo =
        json!({"error": {"message": Sim::TOKEN, "validation": {"script": "TUFSS0VS is bad"}}}).to_string();
    for (fault, expected) in [
        (Fault::EndlessReply, "16 MiB"),
        (reply(200, ("a", "b"), "<html>"), "not JSON"),
        (reply(400, ("a", "b"), &echo), "script: "),
    ] {
        engine.proxy().inject(Rule::new(fault));
        let request = order().with_user_data(UserData::new("MARKER"));
        let shown = format!("{:?} {client:?} {request:?}", client.provision(&request).await.unwrap_err());
        assert!(
            shown.contains(expected)
                && ![Sim::TOKEN, "TUFSS0VS", "MARKER"].iter().any(|secret| shown.contains(secret)),
            "{shown}"
        );
    }
    engine.proxy().inject(Rule::new(Fault::Hang));
    let impatient = EngineClient::new(
        Sim::TOKEN,
        config(&engine).with_retries(0).with_timeout(Duration::from_millis(50)),
    )
    .unwrap();
    assert!(impatient.vm(&"a".into()).await.unwrap_err().to_string().contains("no answer"));
}

#[test]
fn a_known_status_decides_a_task() {
    let harmless = "The attempted operation cannot be performed in the current state (Powered on).";
    for (reply, state) in [
        (json!({"status": "1", "errors": ["old"]}), TaskState::Done),
        (json!({"status": "2", "errors": ["old"], "progress": 100}), TaskState::Running),
        (json!({"status": "-1"}), TaskState::Failed),
        (json!({"status": "3"}), TaskState::Cancelled),
        (json!({"status": "", "errors": ["new"]}), TaskState::Failed),
        (json!({"progress": 100, "vm_identifier": "a", "errors": [harmless]}), TaskState::Done),
        (json!({"progress": 100}), TaskState::Running),
    ] {
        assert_eq!(serde_json::from_value::<Task>(reply).unwrap().state(), state);
    }
}

/// Only reads. Run it with `ANEXIA_SMOKE_TOKEN=… cargo test -p kkp-anexia live_engine -- --ignored`.
#[tokio::test]
#[ignore = "talks to the live Engine, and needs ANEXIA_SMOKE_TOKEN"]
async fn live_engine_lists_locations_and_templates() {
    let client =
        EngineClient::new(std::env::var("ANEXIA_SMOKE_TOKEN").unwrap(), EngineConfig::new()).unwrap();
    let location = client.locations(Some("ANX04")).try_next().await.unwrap().unwrap();
    assert!(!client.templates(&location.id).await.unwrap().is_empty());
    client.vlans(None).try_next().await.unwrap();
}
