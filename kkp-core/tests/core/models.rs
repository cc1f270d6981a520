//! The models lose nothing, and show no secret.

use kkp_core::cluster::{AnexiaCloudSpec, CloudSpec};
use kkp_core::seed::KubevirtDatacenter;
use kkp_core::{Cluster, Datacenter, Seed};
use kkp_testkit::ControlPlane;
use kube::Api;
use kube::api::PostParams;
use proptest::prelude::*;
use serde_json::{Value, json};

/// Any JSON, with keys that the models know mixed in.
fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        "[a-c]?".prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 60, 5, |inner| {
        let key = "cloud|kubevirt|kubeconfig|pause|dc|credentialsReference|name|storageClasses|other";
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn any_cluster_decodes_and_an_edit_changes_one_field(cloud in any_json(), status in any_json()) {
        let mut stored = json!({"metadata": {"name": "a"}, "spec": {"cloud": cloud}, "status": status});
        let mut cluster: Cluster = serde_json::from_value(stored.clone()).unwrap();
        prop_assert_eq!(&json!(cluster), &stored);
        cluster.spec.pause = true;
        stored["spec"]["pause"] = true.into();
        prop_assert_eq!(json!(cluster), stored);
    }
}

#[test]
fn a_wrong_type_is_an_error_on_use_and_debug_shows_no_credential() {
    let cloud = json!({"aws": {"secretAccessKey": "MARKER"}, "anexia": {"token": "MARKER"}, "kubevirt": {"kubeconfig": ["MARKER"]}});
    let cluster: Cluster = serde_json::from_value(json!({"spec": {"cloud": cloud}})).unwrap();
    let error = cluster.check_types().unwrap_err();
    assert_eq!(error.violations()[0].path, "spec.cloud.kubevirt.kubeconfig");
    assert!(!format!("{cluster:#?} {error:?}").contains("MARKER"));
}

#[tokio::test]
async fn objects_built_in_code_are_accepted() {
    let (client, params) = (ControlPlane::shared().await.unwrap().client().unwrap(), PostParams::default());
    let cluster =
        Cluster::new("built", "1.34.3", CloudSpec::anexia("dc", AnexiaCloudSpec::default().with_token("t")));
    assert_eq!(
        Api::all(client.clone()).create(&params, &cluster).await.unwrap().spec.cloud,
        cluster.spec.cloud
    );
    let seed = Seed::new("default", "built")
        .with_datacenter("dc", Datacenter::kubevirt(KubevirtDatacenter::default()));
    let stored = Api::namespaced(client, "default").create(&params, &seed).await.unwrap();
    assert!(stored.datacenter("dc").unwrap().spec.kubevirt.is_some() && stored.datacenter("other").is_err());
}
