//! The rules for clusters and instance groups.

use kkp_core::ViolationKind::{self, Duplicate, Forbidden, Invalid, Required, Unsupported};
use kkp_state::conformance::{sample_cluster, sample_group};
use kkp_state::{Manifest, Result, UpdateOptions};
use proptest::prelude::*;
use serde_json::{Value, json};

/// The object with a YAML fragment laid over its spec.
fn with<T: serde::Serialize + serde::de::DeserializeOwned>(object: &T, fragment: &str) -> T {
    let mut value = json!(object);
    value["spec"]
        .as_object_mut()
        .unwrap()
        .extend(serde_saphyr::from_str::<serde_json::Map<_, _>>(&format!("{{{fragment}}}")).unwrap());
    serde_json::from_value(value).unwrap()
}

fn found(outcome: Result<()>) -> Vec<(String, ViolationKind)> {
    outcome
        .err()
        .iter()
        .flat_map(kkp_state::Error::violations)
        .map(|fault| (fault.path.replacen("spec.", "", 1), fault.kind))
        .collect()
}

fn assert_cases(cases: &[(&str, &[(&str, ViolationKind)])], check: impl Fn(&str) -> Result<()>) {
    for (fragment, expected) in cases {
        let found = found(check(fragment));
        assert_eq!(
            found.iter().map(|(path, kind)| (path.as_str(), *kind)).collect::<Vec<_>>(),
            *expected,
            "{fragment}"
        );
    }
}

#[test]
fn cluster_rules() {
    let cases: &[(&str, &[_])] = &[
        ("kubernetesVersion: 'https://example.com/ci/v1.35.0-x/'", &[]),
        (
            "certManager: {featureGates: {A: true, B: 'true'}}, kubelet: {featureGates: {A: true, B: 'true'}}",
            &[("certManager.featureGates.B", Invalid), ("kubelet.featureGates.A", Invalid)],
        ),
        (
            "etcdClusters: [{name: main, version: 3.5.21, etcdMembers: &m [{name: a, instanceGroup: g}]}, {name: events, etcdMembers: *m}, {name: cilium, version: 3.5.1, etcdMembers: *m}]",
            &[("etcdClusters[2].version", Forbidden)],
        ),
        ("kubernetesVersion: 1.30", &[("kubernetesVersion", Invalid)]),
        (
            "kubernetesVersion: latest, cloudProvider: ''",
            &[("kubernetesVersion", Invalid), ("cloudProvider", Required)],
        ),
        (
            "cloudProvider: hetzner, warmPool: {}",
            &[("warmPool", Forbidden), ("topology.dns.type", Forbidden)],
        ),
        ("cloudProvider: gce", &[("networkCIDR", Forbidden), ("subnets[0].region", Required)]),
        (
            "sshAccess: [pl-1], kubernetesApiAccess: [10.0.0.1/8, any]",
            &[("kubernetesApiAccess[0]", Invalid), ("kubernetesApiAccess[1]", Invalid)],
        ),
        ("nonMasqueradeCIDR: 172.16.0.0/12", &[("nonMasqueradeCIDR", Forbidden)]),
        ("nonMasqueradeCIDR: 172.16.0.0/12, networking: {amazonvpc: {}}", &[]),
        (
            "podCIDR: 10.0.0.0/8, serviceClusterIPRange: 100.64.0.0/13, kubeDNS: {serverIP: 1.1.1.1}",
            &[("podCIDR", Forbidden), ("kubeDNS.serverIP", Forbidden)],
        ),
        (
            "subnets: [{name: a, type: DualStack, cidr: 10.0.0.0/24}, {name: a, type: Public, id: s, egress: nat-1}]",
            &[
                ("subnets[0].type", Forbidden),
                ("subnets[0].cidr", Forbidden),
                ("subnets[1].name", Duplicate),
                ("subnets[1].id", Forbidden),
                ("subnets[1].egress", Forbidden),
            ],
        ),
        (
            "networking: {calico: {}, cilium: {}, weave: {}}",
            &[("networking.cilium", Forbidden), ("networking.weave", Forbidden)],
        ),
        (
            "etcdClusters: [{name: other, image: i, etcdMembers: [{name: a}, {name: b, instanceGroup: g}]}]",
            &[
                ("etcdClusters[0].name", Unsupported),
                ("etcdClusters[0].etcdMembers", Invalid),
                ("etcdClusters[0].etcdMembers[0].instanceGroup", Required),
                ("etcdClusters[0].version", Required),
            ],
        ),
        (
            "api: {loadBalancer: {type: Internal}}, iam: {legacy: true}",
            &[("api.loadBalancer.type", Forbidden), ("iam.legacy", Forbidden)],
        ),
        (
            "serviceAccountIssuerDiscovery: {discoveryStore: 's3://a.b/c'}",
            &[("serviceAccountIssuerDiscovery.discoveryStore", Invalid)],
        ),
        (
            "fileAssets: [{name: a, content: b, mode: 420}], hooks: [{}, {disabled: true}]",
            &[("fileAssets[0].mode", Invalid), ("hooks[0]", Required)],
        ),
        ("rollingUpdate: {maxSurge: 0, maxUnavailable: '0%'}", &[("rollingUpdate.maxSurge", Forbidden)]),
        ("kubelet: {featureGates: {A: true}}", &[("kubelet.featureGates.A", Invalid)]),
    ];
    assert_cases(cases, |fragment| with(&sample_cluster("a.k8s.local"), fragment).validate());
    assert_eq!(found(sample_cluster("nodots").validate()), [("metadata.name".into(), Invalid)]);
}

#[test]
fn update_rules() {
    let cases: &[(&str, &[_])] = &[
        ("networkCIDR: 172.16.0.0/12, kubernetesVersion: '1.20'", &[]),
        ("cloudLabels: {Name: a}", &[("cloudLabels.Name", Forbidden)]),
        (
            "etcdClusters: [{name: events, etcdMembers: [{name: a, instanceGroup: g}]}]",
            &[("etcdClusters", Forbidden)],
        ),
        (
            "etcdClusters: [{name: main, etcdMembers: [{name: a, instanceGroup: g}]}]",
            &[("etcdClusters[0].etcdMembers[0].instanceGroup", Forbidden)],
        ),
    ];
    let old = sample_cluster("a.example.com");
    assert_cases(cases, |fragment| {
        with(&old, fragment).validate_update(&old, &UpdateOptions::new().with_running_etcd_cluster("main"))
    });
    with(&old, cases[3].0).validate_update(&old, &UpdateOptions::new()).unwrap();
}

#[test]
fn group_rules() {
    let cases: &[(&str, &[_])] = &[
        ("role: Etcd, minSize: 2, maxSize: 1", &[("role", Unsupported), ("maxSize", Forbidden)]),
        (
            "role: ControlPlane, subnets: [], maxSize: 3, rollingUpdate: {maxSurge: 1}",
            &[("subnets", Required), ("maxSize", Invalid), ("rollingUpdate.maxSurge", Forbidden)],
        ),
        (
            "rootVolumeIops: -1, volumes: [{device: d}], volumeMounts: [{device: d, path: p, filesystem: zfs}]",
            &[
                ("rootVolumeIops", Invalid),
                ("volumes[0].size", Invalid),
                ("volumeMounts[0].filesystem", Unsupported),
            ],
        ),
        (
            "taints: ['a=b=c:NoSchedule', k, k], nodeLabels: {a/b/c: d}",
            &[("taints[0]", Invalid), ("taints[2]", Duplicate), ("nodeLabels.a/b/c", Invalid)],
        ),
        (
            "cloudLabels: {kops.k8s.io/instancegroup: nodes, k8s.io/role/x: v}",
            &[("cloudLabels.k8s.io/role/x", Forbidden)],
        ),
        (
            "iam: {profile: p}, externalLoadBalancers: [{targetGroupArn: 'arn:aws:elb:r:1:targetgroup/a/b'}]",
            &[("iam.profile", Invalid)],
        ),
        (
            "additionalUserData: [{name: a, content: b, type: text/plain}]",
            &[("additionalUserData[0].type", Unsupported)],
        ),
    ];
    assert_cases(cases, |fragment| with(&sample_group("nodes"), fragment).validate());
}

/// The object with one field of its spec set.
fn with_field<T: serde::Serialize + serde::de::DeserializeOwned>(object: &T, key: &str, value: &Value) -> T {
    let mut changed = json!(object);
    changed["spec"][key] = value.clone();
    serde_json::from_value(changed).unwrap()
}

fn round_trip(object: &impl serde::Serialize) -> Manifest {
    Manifest::parse(kkp_state::model::to_yaml(object).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(crate::fixture::seeded())]
    #[test]
    fn any_value_anywhere_is_judged_alike_after_a_round_trip(
        key in "kubernetesVersion|subnets|etcdClusters|networking|networkCIDR|hooks|rollingUpdate|taints|iam|volumes|topology|cloudLabels",
        inner in "name|cidr|version|maxSurge|ipv6CIDR|dns|profile",
        leaf in prop_oneof!["[0-9v./:#%é-]{0,12}".prop_map(Value::from), any::<i64>().prop_map(Value::from), Just(Value::Null)],
        shape in 0..3_usize,
    ) {
        let value = [leaf.clone(), json!({&inner: leaf}), json!([{&inner: leaf}])][shape].clone();

        let cluster = with_field(&sample_cluster("a.example.com"), &key, &value);
        let reread = round_trip(&cluster).clusters.remove(0);
        prop_assert_eq!(found(reread.validate()), found(cluster.validate()));

        let valid_group = sample_group("nodes");
        prop_assert!(valid_group.validate().is_ok());
        let group = with_field(&valid_group, &key, &value);
        let reread = round_trip(&group).instance_groups.remove(0);
        prop_assert_eq!(found(reread.validate()), found(group.validate()));
    }
}
