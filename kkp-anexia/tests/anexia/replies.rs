//! Replies of the Engine that are easy to misread.

use std::time::Duration;

use kkp_anexia::engine::PowerAction;
use kkp_anexia::kkp_credentials::config_var::{ConfigVarString, KeyRef};
use kkp_anexia::{AnexiaMachineProvider, EngineClient, MachineProvider, UserData};
use kkp_core::ErrorKind;
use kkp_testkit::{AnexiaSimulator as Sim, ControlPlane, Fault, Rule};
use serde_json::{Value, json};

use crate::fixture::{Lab, config, spec};

fn ok(body: &Value) -> Fault {
    Fault::Reply { status: 200, headers: Vec::new(), body: body.to_string() }
}

#[tokio::test]
async fn an_order_that_has_a_task_stands_whatever_its_errors() {
    let lab = Lab::new(spec()).await;
    lab.on_provision(ok(&json!({"identifier": "task-1", "queued": true, "errors": ["a warning"]})));
    lab.create().await.unwrap();
    assert_eq!(lab.status().await["provisioningID"], "task-1");
}

#[tokio::test]
async fn a_power_error_is_an_error_and_disk_types_are_paged() {
    let engine = Sim::start().await.unwrap();
    let client = EngineClient::new(Sim::TOKEN, config(&engine)).unwrap();
    engine.proxy().inject(Rule::new(ok(&json!({"task_id": "t", "error": "the host is down"}))));
    let error = client.set_power(&"vm".into(), PowerAction::On).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Failed && error.to_string().contains("the host is down"));

    engine
        .proxy()
        .inject(Rule::new(ok(&json!([{"id": "HPC5"}]))).matching(|request| request.query.contains("page=2")));
    let kinds = client.disk_types(&Sim::LOCATION.into()).await.unwrap();
    assert_eq!(kinds.iter().map(|kind| &kind.id).collect::<Vec<_>>(), ["ENT2", "HPC5"]);
}

#[tokio::test]
async fn user_data_that_the_engine_echoes_reaches_neither_error_nor_status() {
    let user_data = UserData::new("#cloud-config\npassword: MARKER horse battery\n");
    let echo = ["cannot run `password: MARKER horse battery`"];
    for (path, reply) in
        [("vm.json", json!({"errors": echo})), ("progress.json", json!({"status": -1, "errors": echo}))]
    {
        let lab = Lab::new(spec()).await;
        lab.engine.proxy().inject(Rule::new(ok(&reply)).matching(move |request| request.path.contains(path)));
        let outcome = lab
            .provider
            .create_and_wait(&lab.context, &lab.machine, &user_data, Duration::from_secs(5))
            .await;
        let told = format!("{outcome:?} {}", lab.status().await);
        assert!(
            told.contains("cannot run") && !told.contains("MARKER") && !told.contains("battery"),
            "{told}"
        );
    }
}

#[tokio::test]
async fn unclear_attempts_stay_few() {
    let mut lab = Lab::new(spec()).await;
    lab.set_grace(Duration::ZERO);
    for _ in 0..20 {
        lab.on_provision(Fault::status(503));
        lab.create().await.unwrap_err();
    }
    let status = lab.status().await;
    let mut conditions = status["conditions"].as_array().unwrap().iter();
    let attempts = conditions.find(|condition| condition["type"] == "UnsettledAttempts").unwrap();
    assert_eq!(serde_json::from_str::<Vec<Value>>(attempts["message"].as_str().unwrap()).unwrap().len(), 16);
}

#[tokio::test]
async fn a_secret_that_may_not_be_read_is_no_fault_of_the_machine() {
    let plane = ControlPlane::shared().await.unwrap();
    let token = plane.kubectl(&["create", "token", "default", "--namespace=default"], "").await.unwrap();
    let nobody = plane.access().with_token(token.trim()).client().unwrap();
    let reference = || ConfigVarString::from_secret(KeyRef::new("kube-system", "anexia", "key"));
    let mut by_location = spec();
    by_location.location = reference();
    for spec in [spec().with_token(reference()), by_location] {
        let lab = Lab::new(spec).await;
        let provider = AnexiaMachineProvider::new(nobody.clone(), config(&lab.engine)).unwrap();
        let error = provider.validate(&lab.context, &lab.machine).await.unwrap_err();
        assert_eq!((error.kind(), error.terminal_reason()), (ErrorKind::Denied, None));
    }
}
