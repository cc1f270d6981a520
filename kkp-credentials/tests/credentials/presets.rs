//! Presets of every provider, from the API server into a Cluster that it takes.

use kkp_core::Datacenter;
use kkp_core::cluster::CloudSpec;
use kkp_credentials::{Cluster, CredentialResolver, ErrorKind, MemorySecrets, Preset, PresetUser};
use kkp_testkit::{ControlPlane, Crds};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

fn applied(preset: &Preset, provider: &str, own: Value, datacenter: &Value) -> kkp_core::Result<Cluster> {
    let mut cluster =
        Cluster::new(format!("preset-{provider}"), "1.34.3", CloudSpec::new("dc", provider, own));
    let datacenter: Datacenter = serde_json::from_value(json!({"spec": {provider: datacenter}})).unwrap();
    preset.apply(&mut cluster, &PresetUser::new("dev@example.com"), &datacenter).map(|()| cluster)
}

fn block(cluster: &Cluster) -> Value {
    json!(cluster.spec.cloud)[cluster.spec.cloud.provider().unwrap()].take()
}

#[tokio::test]
async fn each_provider_gets_credentials_that_resolve_in_a_cluster_that_the_crd_takes() {
    const X: &str = "MARKER";
    let spec = json!({
        "alibaba": {"accessKeyID": X, "accessKeySecret": X},
        "anexia": {"token": X},
        "aws": {"accessKeyID": X, "secretAccessKey": X, "vpcID": "vpc-1"},
        "azure": {"tenantID": X, "subscriptionID": X, "clientID": X, "clientSecret": X, "loadBalancerSKU": "standard"},
        "baremetal": {"tinkerbell": {"kubeconfig": X}},
        "digitalocean": {"token": X},
        "fake": {"token": X},
        "gcp": {"serviceAccount": X},
        "hetzner": {"token": X},
        "kubevirt": {"kubeconfig": X},
        "nutanix": {"username": X, "password": X, "clusterName": "c", "csiUsername": X, "csiPassword": X, "csiEndpoint": "e", "csiPort": 9440},
        "openstack": {"username": X, "password": X, "domain": X, "project": X},
        "vmwareclouddirector": {"organization": X, "vdc": X, "apiToken": X, "ovdcNetworks": ["n"]},
        "vsphere": {"username": X, "password": X, "networks": ["n"]},
        "eks": {"accessKeyID": X, "secretAccessKey": X},
    });
    let plane = ControlPlane::shared().await.unwrap();
    plane.install(&[Crds::Presets]).await.unwrap();
    let presets = Api::<Preset>::all(plane.client().unwrap());
    let preset = Preset::new("all")
        .with_spec(serde_json::from_value::<kkp_credentials::PresetSpec>(spec.clone()).unwrap());
    let preset = presets.create(&PostParams::default(), &preset).await.unwrap();
    assert_eq!(json!(preset.spec), spec);
    assert!(!format!("{preset:?}").contains(X));

    let providers = preset.providers_for(&PresetUser::new("dev@example.com"), "p", "dc");
    assert_eq!(providers.len(), 14);
    for provider in providers {
        let own = match provider {
            "azure" => json!({"availabilitySet": ""}),
            "baremetal" => json!({"tinkerbell": {}}),
            "vmwareclouddirector" => json!({"csi": {"storageProfile": ""}}),
            _ => json!({}),
        };
        let cluster = applied(&preset, provider, own, &json!({})).unwrap();
        assert_eq!(
            (&*cluster.labels()["is-credential-preset"], &*cluster.annotations()["presetName"]),
            ("true", "all")
        );
        CredentialResolver::new(MemorySecrets::new()).resolve(&cluster).await.unwrap();
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let stored = Api::all(plane.client().unwrap()).create(&dry_run, &cluster).await.unwrap();
        assert!(block(&stored).to_string().contains(X), "{provider}");
    }
}

#[test]
fn the_clusters_own_values_are_overwritten_but_for_kkps_exceptions() {
    let apply = |provider, source, own, datacenter| {
        applied(&Preset::new("a").with_provider(provider, source), provider, own, &datacenter)
    };
    let hetzner =
        apply("hetzner", json!({"token": "t"}), json!({"token": "own", "network": "own"}), json!({}));
    assert_eq!(block(&hetzner.unwrap()), json!({"token": "t", "network": ""}));
    let nutanix = apply(
        "nutanix",
        json!({"username": "u", "csiUsername": "c"}),
        json!({"projectName": "own", "csi": {"port": 1}}),
        json!({}),
    );
    assert_eq!(block(&nutanix.unwrap()), json!({"username": "u", "projectName": "own", "csi": {"port": 1}}));
    let vsphere = apply("vsphere", json!({}), json!({}), json!({"storagePolicy": "gold"}));
    assert_eq!(block(&vsphere.unwrap())["storagePolicy"], "gold");

    let customizable = json!({"isCustomizable": true, "network": "n"});
    for (network, is_marked) in [("n", true), ("own", false)] {
        let cluster =
            apply("openstack", customizable.clone(), json!({"network": network}), json!({})).unwrap();
        assert_eq!(
            (block(&cluster)["network"].as_str(), cluster.annotations().contains_key("presetName")),
            (Some(network), is_marked)
        );
    }
    for (source, datacenter, kind) in [
        (customizable, json!({"enforceFloatingIP": true}), ErrorKind::Invalid),
        (json!({"enabled": false}), json!({}), ErrorKind::Denied),
        (json!({"datacenter": "other"}), json!({}), ErrorKind::Denied),
    ] {
        assert_eq!(apply("openstack", source, json!({}), datacenter).unwrap_err().kind(), kind);
    }
}
