//! Reading and validating a Machine's settings.

use kkp_anexia::kkp_credentials::MemorySecrets;
use kkp_anexia::kkp_credentials::config_var::{ConfigVarResolver, ConfigVarString, KeyRef};
use kkp_anexia::spec::AnexiaSpec;
use kkp_anexia::{AnexiaCloudProvider, AnexiaMachineProvider, Machine};
use kkp_core::cluster::{AnexiaCloudSpec, CloudSpec, CredentialsReference};
use kkp_core::{CloudContext, CloudProvider, Cluster, Datacenter, Environment, MemoryUpdater};
use kkp_testkit::AnexiaSimulator as Sim;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixture::{Lab, config, spec};

fn machine(block: Value) -> Machine {
    let mut machine = Machine::new("default", "worker", spec().into());
    machine.spec.provider_spec.value.cloud_provider_spec = block;
    machine
}

#[test]
fn every_fault_is_reported_at_once() {
    let block = json!({"cpus": -1, "memroy": 1, "diskSize": 5, "disks": [{"size": 0}], "token": {"value": 7},
        "networks": [{"vlan": "v", "bandwidthLimit": 100}]});
    let error = AnexiaSpec::from_machine(&machine(block)).unwrap_err();
    let paths: Vec<_> = error
        .violations()
        .iter()
        .map(|fault| fault.path.strip_prefix("spec.providerSpec.value.cloudProviderSpec.").unwrap())
        .collect();
    let expected = [
        "memroy",
        "templateID",
        "token",
        "locationID",
        "cpus",
        "memory",
        "diskSize",
        "disks[0].size",
        "networks[0].bandwidthLimit",
        "networks",
    ];
    assert_eq!(paths, expected);
    assert!(error.to_string().contains("did you mean memory?"));
}

#[test]
fn what_go_writes_for_unset_fields_is_absent() {
    let block = json!({"LocationId": 5, "templateID": "", "template": {"Value": "t"}, "CPUs": 1, "memory": 1, "diskSize": 0,
        "disks": [{"size": 1, "performanceType": ""}], "vlanID": "v", "networks": null, "token": null});
    let spec = AnexiaSpec::from_machine(&machine(block)).unwrap();
    assert_eq!((spec.disks.len(), spec.networks[0].prefixes.len(), json!(spec.location)), (1, 1, json!("5")));
}

#[tokio::test]
async fn the_environment_stands_in_for_no_token_but_not_for_a_broken_reference() {
    let broken = ConfigVarString::from_secret(KeyRef::new("default", "absent", "token"));
    for (token, works) in [(ConfigVarString::default(), true), (broken, false)] {
        let mut lab = Lab::new(spec().with_token(token)).await;
        let resolver = ConfigVarResolver::new(MemorySecrets::new())
            .with_environment(Environment::from_iter([("ANEXIA_TOKEN", Sim::TOKEN)]));
        lab.provider = AnexiaMachineProvider::new(resolver, config(&lab.engine)).unwrap();
        assert_eq!(lab.create().await.is_ok(), works);
        assert_eq!(lab.engine.proxy().requests().is_empty(), !works);
    }
}

#[tokio::test]
async fn the_cloud_provider_checks_that_the_token_resolves() {
    let block = AnexiaCloudSpec::default()
        .with_credentials_reference(CredentialsReference::new("kubermatic", "anexia"));
    let (cluster, secrets) =
        (Cluster::new("a", "1.34.3", CloudSpec::anexia("dc", block)), MemorySecrets::new());
    let context = CloudContext::detached(std::sync::Arc::new(MemoryUpdater::new()), Datacenter::default());
    let provider = AnexiaCloudProvider::new(secrets.clone());
    assert!(provider.validate(&context, &cluster).await.is_err());
    for (token, is_valid) in [("", false), ("t", true)] {
        secrets.insert("kubermatic", "anexia", [("token", token)]);
        assert_eq!(provider.validate(&context, &cluster).await.is_ok(), is_valid);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn a_spec_that_is_accepted_survives_rewriting(
        key in "token|locationID|template|templateBuild|cpus|memory|disks|networks|vlanID|diskSize|.{0,5}",
        value in prop_oneof![any::<i8>().prop_map(Value::from), ".{0,5}".prop_map(Value::from), Just(json!([{}])), Just(json!({"value": "v"})), Just(Value::Null)],
    ) {
        let mut edited = Machine::new("default", "worker", spec().into());
        edited.spec.provider_spec.value.cloud_provider_spec[key] = value;
        if let Ok(read) = AnexiaSpec::from_machine(&edited) {
            let written = Machine::new("default", "worker", read.into());
            prop_assert_eq!(Machine::new("default", "worker", AnexiaSpec::from_machine(&written).unwrap().into()), written);
        }
    }
}
