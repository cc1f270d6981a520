//! The NetworkPolicies of an infra namespace.

use kkp_testkit::{ControlPlane, Fault, Rule};
use serde_json::json;

use crate::fixture::{Fixture, written};

#[tokio::test]
async fn isolation_never_has_an_open_rule() {
    let mut f = Fixture::new("egress").await;
    f.datacenter = json!({"dnsConfig": {"nameservers": ["10.0.0.53", "2001:db8::53"]}});
    f.set_status(json!({"address": {"ip": null}})).await;
    f.reconcile().await;
    let to = |cidr: &str| json!([{"ipBlock": {"cidr": cidr}}]);
    let ports = json!([{"protocol": "TCP", "port": 53}, {"protocol": "UDP", "port": 53}]);
    let mut rules = vec![
        json!({"to": [{"podSelector": {}}]}),
        json!({"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]}}]}),
        json!({"to": to("10.0.0.53/32"), "ports": ports}),
        json!({"to": to("2001:db8::53/128"), "ports": ports}),
    ];
    let spec = async || f.objects().await["NetworkPolicy/cluster-isolation"]["spec"].clone();
    assert_eq!(spec().await, json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": rules}));

    f.set_status(json!({"address": {"ip": "2001:db8::1"}})).await;
    f.reconcile().await;
    rules.insert(2, json!({"to": to("2001:db8::1/128")}));
    assert_eq!(spec().await["egress"], json!(rules));
}

#[tokio::test]
async fn only_our_own_policies_are_pruned() {
    let mut f = Fixture::new("prune").await;
    f.provider = f.provider.with_ingress_isolation(true);
    f.reconcile().await;
    let foreign = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "theirs", "namespace": f.namespace}, "spec": {"podSelector": {}}});
    ControlPlane::shared().await.unwrap().apply(&foreign.to_string()).await.unwrap();
    f.datacenter = json!({"enableDefaultNetworkPolicies": false});
    assert_eq!(written(&f.reconcile().await).len(), 4);
    let left: Vec<_> = f.objects().await.into_keys().filter(|key| key.starts_with("NetworkPolicy")).collect();
    assert_eq!(left, ["NetworkPolicy/theirs"]);
}

#[tokio::test]
async fn datacenters_share_a_namespace_without_pruning_each_other() {
    let (mut a, mut b) = (Fixture::new("shared-a").await, Fixture::new("shared-b").await);
    b.patch(json!({"spec": {"cloud": {"dc": "Other DC"}}})).await;
    for f in [&mut a, &mut b] {
        f.namespace = "workloads".into();
        f.datacenter["namespacedMode"] = json!({"enabled": true, "name": "workloads"});
        f.reconcile().await;
    }
    assert!(!a.objects().await.contains_key("NetworkPolicy/cluster-isolation"));
    assert!(a.csi_kubeconfig().await.is_some() && b.csi_kubeconfig().await.is_some());
    assert_eq!(written(&a.reconcile().await), [""; 0]);

    a.datacenter["customNetworkPolicies"].take();
    assert_eq!(written(&a.reconcile().await), ["Updated NetworkPolicy/monitoring"]);
    b.datacenter["customNetworkPolicies"].take();
    assert_eq!(written(&b.reconcile().await), ["Deleted NetworkPolicy/monitoring"]);

    a.infra_proxy.take_requests();
    a.clean_up().await.unwrap();
    assert!(a.infra_proxy.requests().is_empty() && a.csi_kubeconfig().await.is_none());
}

#[tokio::test]
async fn other_failures_do_not_hold_up_the_policies_but_volumes_wait_for_them() {
    let f = Fixture::new("siblings").await;
    let refuse = |part: &'static str| {
        Rule::new(Fault::status(403)).matching(move |request| request.path.contains(part)).times(99)
    };
    f.infra_proxy.inject(refuse("/roles"));
    f.infra_proxy.inject(refuse("/virtualmachine"));
    assert!(f.try_reconcile().await.unwrap_err().to_string().contains("Role cluster-siblings/kubevirt-csi"));
    assert!(
        f.objects().await.contains_key("NetworkPolicy/cluster-isolation")
            && f.csi_kubeconfig().await.is_some()
    );

    let f = Fixture::new("unisolated").await;
    f.infra_proxy.inject(refuse("/networkpolicies"));
    f.try_reconcile().await.unwrap_err();
    assert!(!f.objects().await.contains_key("DataVolume/base"));
}

#[tokio::test]
async fn a_custom_policy_can_replace_a_default_that_is_switched_off() {
    let mut f = Fixture::new("replaced").await;
    f.reconcile().await;
    let own = json!({"podSelector": {}, "policyTypes": ["Ingress"]});
    f.datacenter = json!({"enableDefaultNetworkPolicies": false, "customNetworkPolicies": [{"name": "cluster-isolation", "spec": own}]});
    f.reconcile().await;
    assert_eq!(f.objects().await["NetworkPolicy/cluster-isolation"]["spec"], own);
}
