//! Creating, adopting and deleting a VM.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_anexia::engine::ReserveRequest;
use kkp_anexia::kkp_credentials::MemorySecrets;
use kkp_anexia::spec::{DiskSpec, NetworkSpec};
use kkp_anexia::{AnexiaMachineProvider, EngineClient, ErrorKind, InstanceStatus, MachineProvider, UserData};
use kkp_core::machine::TerminalReason::{
    CreateError, DeleteError, InsufficientResources, InvalidConfiguration,
};
use kkp_testkit::{AnexiaSimulator as Sim, Fault, Rule, eventually};
use serde_json::{Value, json};

use crate::fixture::{KEY, Lab, PATIENCE, config, is_provision, spec};

fn provisioned(status: &Value) -> &Value {
    status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|condition| condition["type"] == "Provisioned")
        .unwrap()
}

#[tokio::test]
async fn the_request_and_the_status_are_what_go_expects() {
    let mut spec = spec()
        .with_disk(DiskSpec::new(100))
        .with_network(NetworkSpec::new(Sim::BARE_VLAN).with_prefixes([""; 0]));
    spec.networks[0].prefixes = vec![Sim::PREFIX_V4.into(), Sim::PREFIX_V6.into()];
    spec.dns_servers = vec![None, "192.0.2.53".parse().ok()];
    let (lab, bytes) = (Lab::new(spec).await, b"\xff#cloud-config\r\n");
    assert_eq!(
        lab.provider.create(&lab.context, &lab.machine, &UserData::new(bytes)).await.unwrap().status,
        InstanceStatus::Creating
    );
    let vm = lab.engine.vms().remove(0);
    let nics = json!([{"nic_type": "virtio", "vlan": Sim::VLAN, "ips": ["10.20.0.2", "2001:db8::2"]}, {"nic_type": "virtio", "vlan": Sim::BARE_VLAN}]);
    let expected = json!({"hostname": "worker", "cpus": 2, "memory_mb": 4096, "disk_gb": 20, "cpu_performance_type": "performance", "network": nics,
        "additional_disks": [{"gb": 100, "type": ""}], "dns2": "192.0.2.53", "ssh": KEY, "script": BASE64_STANDARD.encode(bytes)});
    assert_eq!((&vm.request, vm.template.ends_with("10")), (&expected, true));

    let status = lab.status().await;
    let keys: Vec<_> = status.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["conditions", "deprovisioningID", "instanceID", "networkStatus", "provisioningID"]);
    let slot = &status["networkStatus"][0]["addresses"][1];
    assert_eq!(
        (&slot["reservedIP"], &slot["ipState"], &status["instanceID"]),
        (&json!("2001:db8::2"), &json!("Bound"), &json!(""))
    );
    slot["ipProvisioningExpires"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    let instance = lab.run().await.unwrap();
    assert_eq!((&instance.provider_id, &*instance.name), (&vm.id, "123456-worker"));
    assert_eq!(
        json!(instance.addresses),
        json!([{"type": "ExternalIP", "address": "2001:db8::2"}, {"type": "InternalIP", "address": "10.20.0.2"}])
    );
    assert_eq!(provisioned(&lab.status().await)["status"], "True");
}

#[tokio::test]
async fn without_a_key_a_fresh_rsa_2048_one_is_sent() {
    let mut keyless = spec();
    keyless.ssh_public_keys.clear();
    let mut keys = Vec::new();
    for _ in 0..2 {
        let lab = Lab::new(keyless.clone()).await;
        lab.create().await.unwrap();
        keys.push(
            ssh_key::PublicKey::from_openssh(lab.engine.vms()[0].request["ssh"].as_str().unwrap()).unwrap(),
        );
    }
    assert_eq!(keys[0].key_data().rsa().unwrap().key_size(), 2048);
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test]
async fn failures_are_classified_and_leave_no_vm() {
    let html = Fault::Reply { status: 502, headers: Vec::new(), body: "<html>Bad Gateway</html>".into() };
    let mut unknown_disk = spec();
    unknown_disk.disks[0].performance_type = "FLOPPY".into();
    for (case, spec, reason, text) in [
        ("token", spec().with_token("wrong"), Some(InvalidConfiguration), "check the Anexia token"),
        ("pool", spec(), Some(InsufficientResources), "has none free"),
        ("refusal", unknown_disk, Some(CreateError), "unknown disk type"),
        ("html", spec(), None, "HTTP 502"),
        ("status", spec(), Some(InvalidConfiguration), "unreadable"),
    ] {
        let lab = Lab::new(spec).await;
        match case {
            "pool" => lab.engine.set_pool_size(0),
            "html" => drop(lab.engine.proxy().inject(Rule::new(html.clone()))),
            "status" => {
                lab.set_status(json!({"networkStatus": [{"addresses": [{"ipProvisioningExpires": ""}]}]}))
                    .await;
            }
            _ => {}
        }
        let error = lab.create().await.unwrap_err();
        assert!(error.terminal_reason() == reason && error.to_string().contains(text), "{case}: {error}");
        assert!(lab.engine.vms().is_empty() && lab.delete().await.is_ok() == (case != "status"), "{case}");
    }
}

#[tokio::test]
async fn failed_tasks_are_reported_and_tried_again() {
    for fail in [Sim::fail_next_task, Sim::fail_next_task_leaving_vm] {
        let lab = Lab::new(spec()).await;
        fail(&lab.engine);
        assert_eq!(lab.run().await.unwrap_err().terminal_reason(), Some(CreateError));
        let status = lab.status().await;
        assert_eq!(
            (&provisioned(&status)["reason"], &status["provisioningID"]),
            (&json!("ProvisioningError"), &json!(""))
        );
        let id = lab.run().await.unwrap().id;
        eventually("one VM", async || (lab.vm_ids() == [id.clone()]).then_some(())).await.unwrap();

        lab.engine.fail_next_task();
        assert_eq!(lab.delete().await.unwrap_err().terminal_reason(), Some(DeleteError));
        lab.delete().await.unwrap();
        assert!(lab.engine.vms().is_empty());
    }
}

#[tokio::test]
async fn a_refused_call_reuses_its_reservation_at_once() {
    let lab = Lab::new(spec()).await;
    lab.on_provision(Fault::status(429));
    lab.run().await.unwrap();
    assert_eq!(
        lab.engine.proxy().requests().iter().filter(|request| request.path.contains("reserve")).count(),
        1
    );
}

#[tokio::test]
async fn only_the_exact_name_with_our_address_is_adopted() {
    let lab = Lab::new(spec()).await;
    lab.on_provision(Fault::LoseReply);
    assert_eq!(lab.create().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(provisioned(&lab.status().await)["message"].as_str().unwrap().contains("Searching for the VM"));
    let (ours, other) = (lab.engine.vms().remove(0), ["10.99.0.1".parse().unwrap()]);
    let foreign = [
        ("123456-other-worker", &*ours.addresses),
        ("x1-worker", &ours.addresses),
        ("123456-worker", &other),
        ("123456-worker", &[]),
    ];
    let foreign = foreign.map(|(name, addresses)| lab.engine.add_vm(name, addresses));
    assert_eq!(lab.run().await.unwrap().id, ours.id);
    lab.delete().await.unwrap();
    assert_eq!(lab.vm_ids(), foreign);
}

#[tokio::test]
async fn two_matches_are_reported_and_neither_is_touched() {
    let lab = Lab::new(spec()).await;
    lab.on_provision(Fault::status(504));
    lab.create().await.unwrap_err();
    let twins = [(); 2].map(|()| lab.engine.add_vm("123456-worker", &["10.20.0.2".parse().unwrap()]));
    assert!(lab.get().await.unwrap_err().to_string().contains("ambiguous") && lab.delete().await.is_err());
    assert_eq!(lab.vm_ids(), twins);

    // The way out that the message gives.
    let mut status = lab.status().await;
    status["networkStatus"].take();
    status["conditions"].as_array_mut().unwrap().retain(|condition| condition["type"] != "UnsettledAttempts");
    lab.set_status(status).await;
    lab.delete().await.unwrap();
    assert_eq!(lab.vm_ids(), twins);
}

#[tokio::test]
async fn a_vm_that_appears_after_the_grace_period_is_still_deleted() {
    let mut lab = Lab::new(spec()).await;
    let namesake = lab.engine.add_vm("123456-worker", &[]);
    lab.on_provision(Fault::status(504));
    lab.create().await.unwrap_err();
    assert_eq!(lab.create().await.unwrap().status, InstanceStatus::Creating);
    assert!(!lab.provider.clean_up(&lab.context, &lab.machine).await.unwrap().is_done());
    assert_eq!(lab.engine.proxy().requests().iter().filter(|request| is_provision(request)).count(), 1);

    lab.set_grace(Duration::ZERO);
    assert_eq!(lab.run().await.unwrap().addresses[0].address, "10.20.0.3");
    lab.engine.add_vm("123456-worker", &["10.20.0.2".parse().unwrap()]);
    // The Go controller keeps only the keys that it knows.
    let mut status = lab.status().await;
    status
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key.ends_with("ID") || key == "conditions" || key == "networkStatus");
    lab.set_status(status).await;
    lab.delete().await.unwrap();
    assert_eq!(lab.vm_ids(), [namesake]);
}

#[tokio::test]
async fn a_forgotten_task_and_a_vm_deleted_elsewhere_are_survived() {
    let lab = Lab::new(spec()).await;
    lab.create().await.unwrap();
    lab.engine.forget_tasks();
    let first = lab.run().await.unwrap().id;
    assert_eq!(lab.vm_ids(), [&*first]);

    lab.engine.remove_vm(&first);
    assert!(lab.get().await.unwrap().is_none());
    let second = lab.run().await.unwrap().id;
    assert_eq!(lab.vm_ids(), [second]);

    // Neither a retired template nor any other fault of the spec blocks a deletion.
    let spoil = |machine: &mut kkp_anexia::Machine| {
        machine.spec.provider_spec.value.cloud_provider_spec = json!({"token": Sim::TOKEN});
    };
    lab.context.updater().update(&lab.machine, spoil).await.unwrap();
    lab.delete().await.unwrap();
    assert!(lab.engine.vms().is_empty());
}

#[tokio::test]
async fn a_reservation_that_runs_low_while_another_is_made_is_not_used() {
    let lab = Lab::new(spec().with_network(NetworkSpec::new(Sim::VLAN))).await;
    let barely_enough = (jiff::Timestamp::now() + Duration::from_secs(302)).to_string();
    let slot =
        json!({"reservedIP": "10.20.0.9", "ipState": "Unbound", "ipProvisioningExpires": barely_enough});
    lab.set_status(json!({"networkStatus": [{"addresses": [slot]}]})).await;
    let slow = Rule::new(Fault::LagReply(Duration::from_secs(3)));
    lab.engine.proxy().inject(slow.matching(|request| request.path.contains("reserve")));

    let vm = lab.run().await.unwrap();
    let addresses: Vec<_> = vm.addresses.iter().map(|address| address.address.as_str()).collect();
    assert_eq!(addresses.len(), 2);
    assert!(!addresses.contains(&"10.20.0.9"), "{addresses:?}");
    let seen = lab.engine.proxy().requests();
    let reservations = seen.iter().filter(|request| request.path.contains("reserve")).count();
    assert_eq!(reservations, 2, "the one that was made meanwhile is kept");
}

#[tokio::test]
async fn all_three_generations_of_status_are_resumed() {
    let soon = (jiff::Timestamp::now() + Duration::from_secs(1500)).to_string();
    let unclear = json!([{"type": "Provisioned", "status": "False", "reason": "Provisioning", "lastTransitionTime": null}]);
    let slot = json!({"reservedIP": "10.20.0.9", "ipState": "Unbound", "ipProvisioningExpires": soon});
    let mut of_2022 = slot.clone();
    of_2022["conditions"] = unclear.clone();
    for status in [
        of_2022,
        json!({"conditions": unclear, "networkStatus": [{"addresses": [slot]}, {"addresses": null}]}),
    ] {
        let lab = Lab::new(spec()).await;
        let vm = lab.engine.add_vm("123456-worker", &["10.20.0.9".parse().unwrap()]);
        lab.set_status(status).await;
        assert_eq!(lab.run().await.unwrap().id, vm);
        assert_eq!(lab.status().await["networkStatus"][0]["addresses"][0]["ipState"], "Bound");
    }

    let lab = Lab::new(spec()).await;
    let client = EngineClient::new(Sim::TOKEN, config(&lab.engine)).unwrap();
    let address = client
        .reserve_addresses(&ReserveRequest::new(Sim::LOCATION, Sim::VLAN).with_period(Duration::ZERO))
        .await
        .unwrap()
        .remove(0);
    let vm = lab.engine.add_vm("123456-worker", &[address.ip]);
    lab.set_status(
        json!({"instanceID": "", "provisioningID": "long-forgotten", "ipAllocationID": address.id}),
    )
    .await;
    assert_eq!(lab.run().await.unwrap().id, vm);
    assert_eq!(lab.status().await["ipAllocationID"], address.id.as_str());
    lab.provider.clean_up_and_wait(&lab.context, &lab.machine, PATIENCE).await.unwrap();
    assert_eq!(client.address(&address.id).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_passing_404_builds_no_second_vm() {
    let mut lab = Lab::new(spec()).await;
    let not_found = |lab: &Lab, part: &'static str| {
        lab.engine
            .proxy()
            .inject(Rule::new(Fault::status(404)).matching(move |request| request.path.contains(part)))
    };
    lab.set_grace(Duration::ZERO);
    lab.engine.set_timing(|timing| timing.address_lag = Duration::from_secs(3600));
    lab.create().await.unwrap();
    not_found(&lab, "progress.json");
    let id = lab.run().await.unwrap().id;
    not_found(&lab, "info.json");
    assert_eq!((lab.run().await.unwrap().id, lab.vm_ids()), (id.clone(), vec![id]));
}

#[tokio::test]
async fn a_secret_in_the_wrong_field_shows_in_no_error_or_status() {
    let (secrets, wrong) =
        (MemorySecrets::new(), json!({"secretKeyRef": {"namespace": "a", "name": "b", "key": "c"}}));
    secrets.insert("a", "b", [("c", "MARKER-\"quoted\"")]);
    for pointer in ["/template", "/locationID", "/networks/0/vlan", "/networks/0/prefixes/0"] {
        let mut lab = Lab::new(spec()).await;
        lab.provider = AnexiaMachineProvider::new(secrets.clone(), config(&lab.engine)).unwrap();
        let misdirect = |machine: &mut kkp_anexia::Machine| {
            *machine.spec.provider_spec.value.cloud_provider_spec.pointer_mut(pointer).unwrap() =
                wrong.clone();
        };
        lab.context.updater().update(&lab.machine, misdirect).await.unwrap();
        let shown = format!("{:?} {}", lab.create().await.unwrap_err(), lab.status().await);
        assert!(!shown.contains("MARKER"), "{shown}");
    }
}
