//! What failed tasks, stuck tasks and the Go controller leave behind.

use std::time::Duration;

use jiff::Timestamp;
use kkp_anexia::kkp_credentials::MemorySecrets;
use kkp_anexia::{AnexiaMachineProvider, ErrorKind, InstanceStatus};
use kkp_testkit::{AnexiaSimulator as Sim, Fault, Verb, eventually};
use serde_json::{Value, json};

use crate::fixture::{Lab, config, spec};

const HOUR: Duration = Duration::from_secs(3600);

fn attempts(status: &Value) -> Value {
    let own = status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|condition| condition["type"] == "UnsettledAttempts");
    own.map_or(Value::Null, |condition| condition["message"].as_str().unwrap().parse().unwrap())
}

async fn until_only(mut lab: Lab, vm: &str) -> Lab {
    lab.set_grace(Duration::ZERO);

    let is_settled = async || {
        assert_eq!(lab.get().await.unwrap().unwrap().id, vm);
        (lab.vm_ids() == [vm] && attempts(&lab.status().await).is_null()).then_some(())
    };
    eventually("one VM, and nothing else on record", is_settled).await.unwrap();
    lab
}

#[tokio::test]
async fn what_a_failed_task_left_unnamed_is_deleted_and_never_adopted() {
    let lab = Lab::new(spec()).await;
    lab.engine.fail_next_task();
    lab.run().await.unwrap_err();
    lab.engine.add_vm("123456-worker", &["10.20.0.2".parse().unwrap()]);
    let id = lab.run().await.unwrap().id;
    eventually("one VM", async || (lab.vm_ids() == [id.clone()]).then_some(())).await.unwrap();
}

#[tokio::test]
async fn remains_that_appear_beside_the_new_vm_are_deleted() {
    let lab = Lab::new(spec()).await;
    lab.engine.fail_next_task();
    lab.run().await.unwrap_err();
    let id = lab.run().await.unwrap().id;
    lab.engine.add_vm("123456-worker", &["10.20.0.2".parse().unwrap()]);
    until_only(lab, &id).await;
}

#[tokio::test]
async fn remains_whose_deletion_fails_are_deleted_again() {
    let lab = Lab::new(spec()).await;
    lab.engine.set_timing(|timing| timing.search_lag = Duration::ZERO);
    lab.engine.fail_next_task_leaving_vm();
    lab.run().await.unwrap_err();
    lab.engine.fail_next_task();
    let id = lab.run().await.unwrap().id;
    let lab = until_only(lab, &id).await;
    assert!(lab.engine.proxy().requests().count(Verb::Delete) >= 2);
}

#[tokio::test]
async fn a_namesake_that_took_the_address_of_an_old_failure_is_left_alone() {
    let lab = Lab::new(spec()).await;
    let old = json!([{"at": Timestamp::now() - HOUR, "addresses": [{"ip": "10.20.0.2"}], "failed": true}]);
    lab.set_status(json!({"conditions": [{"type": "UnsettledAttempts", "message": old.to_string()}]})).await;
    let theirs = lab.engine.add_vm("123456-worker", &["10.20.0.2".parse().unwrap()]);
    lab.delete().await.unwrap();
    assert_eq!(lab.vm_ids(), [theirs]);
}

#[tokio::test]
async fn a_task_that_never_ends_is_reported_and_kept_on_record() {
    let lab = Lab::new(spec()).await;
    lab.engine.set_timing(|timing| timing.task = HOUR);
    lab.create().await.unwrap();
    let mut status = lab.status().await;
    status["conditions"][0]["lastTransitionTime"] = json!(Timestamp::now() - 2 * HOUR);
    lab.set_status(status.clone()).await;
    let error = lab.get().await.unwrap_err();
    assert!(error.to_string().contains(status["provisioningID"].as_str().unwrap()), "{error}");
    assert_eq!((error.kind(), error.terminal_reason()), (ErrorKind::Unavailable, None));
    lab.engine.finish_tasks();
    assert_eq!([lab.run().await.unwrap().id], lab.vm_ids()[..]);
}

#[tokio::test]
async fn the_grace_period_starts_when_an_unclear_call_ends() {
    let (mut lab, timeout) = (Lab::new(spec()).await, Duration::from_millis(200));
    lab.on_provision(Fault::Hang);
    let started = Timestamp::now();
    let impatient = config(&lab.engine).with_timeout(timeout);
    lab.provider = AnexiaMachineProvider::new(MemorySecrets::new(), impatient).unwrap();
    // On a busy machine an earlier request can time out first.
    while !lab.create().await.unwrap_err().to_string().contains("will be searched for") {}
    let dated: Timestamp = serde_json::from_value(attempts(&lab.status().await)[0]["at"].take()).unwrap();
    assert!(dated >= started + timeout);
}

#[tokio::test]
async fn an_unclear_call_by_go_is_searched_for_from_the_moment_of_the_handover() {
    let (lab, handover) = (Lab::new(spec()).await, Timestamp::now());
    let (reserved, lapse) = (handover - HOUR / 3, handover + HOUR / 6);
    let slot = json!({"reservedIP": "10.20.0.9", "ipState": "Unbound", "ipProvisioningExpires": lapse});
    let unclear = json!({"type": "Provisioned", "status": "False", "reason": "Provisioning", "lastTransitionTime": reserved});
    lab.set_status(json!({"conditions": [unclear], "networkStatus": [{"addresses": [slot]}]})).await;
    assert_eq!(lab.create().await.unwrap().status, InstanceStatus::Creating);
    let saved = attempts(&lab.status().await);
    assert!(serde_json::from_value::<Timestamp>(saved[0]["at"].clone()).unwrap() >= handover);
    lab.create().await.unwrap();
    assert_eq!((attempts(&lab.status().await), lab.vm_ids().len()), (saved, 0));
}

#[tokio::test]
async fn a_namesake_with_the_same_address_in_another_vlan_is_no_remains() {
    let lab = Lab::new(spec()).await;
    lab.engine.fail_next_task();
    lab.run().await.unwrap_err();
    assert_eq!(
        attempts(&lab.status().await)[0]["addresses"],
        json!([{"ip": "10.20.0.2", "vlan": Sim::VLAN}])
    );
    let elsewhere = lab.status().await.to_string().replace(Sim::VLAN, Sim::BARE_VLAN);
    lab.set_status(elsewhere.parse().unwrap()).await;
    let theirs = lab.engine.add_vm("123456-worker", &["10.20.0.2".parse().unwrap()]);
    lab.delete().await.unwrap();
    assert_eq!(lab.vm_ids(), [theirs]);
}

#[tokio::test]
async fn remains_that_an_operator_made_the_machines_vm_are_kept() {
    let lab = Lab::new(spec()).await;
    lab.engine.fail_next_task_leaving_vm();
    lab.run().await.unwrap_err();
    let mut status = lab.status().await;
    status["instanceID"] = attempts(&status)[0]["vm"].take();
    lab.set_status(status).await;
    lab.get().await.unwrap().unwrap();
    assert_eq!(lab.engine.proxy().requests().count(Verb::Delete), 0);
}
