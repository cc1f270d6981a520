//! What a write refuses, what it warns of, and what it lets stay.

use kkp_state::conformance::{sample_cluster, sample_group};
use kkp_state::{Clientset, ClusterScope, CopyOptions, Edit, ErrorKind, Manifest, VfsContext};
use serde_json::{Value, json};

use crate::fixture::{Folder, delete, manifest_of, rest, with_warnings};

const NAME: &str = "slips.example.com";

async fn set(store: &Clientset, key: &str, value: Value) -> kkp_state::Result<()> {
    let change = |cluster: &mut kkp_state::Cluster| {
        cluster.spec.extra.insert(key.into(), value.clone());
        Ok(())
    };
    store.modify_cluster(NAME, change).await.map(drop)
}

#[tokio::test]
async fn no_back_end_stores_what_kops_cannot_decode() {
    let folder = Folder::new().await;
    for store in [folder.store.clone(), rest(&VfsContext::new()).await] {
        store.create_manifest(&manifest_of(NAME)).await.unwrap();
        for (key, value, path) in [
            ("kubeAPIServer", json!({"eventTTL": "1d"}), "spec.kubeAPIServer.eventTTL"),
            ("kubeAPIServer", json!({"oidcRequiredClaim": ["a"]}), "spec.kubeAPIServer.oidcRequiredClaim[0]"),
            ("kubelet", json!({"maxPods": "110"}), "spec.kubelet.maxPods"),
            ("kubelet", json!({"kubeReserved": {"cpu": 1}}), "spec.kubelet.kubeReserved.cpu"),
            ("kubeDNS", json!({"memoryRequest": "100MB"}), "spec.kubeDNS.memoryRequest"),
        ] {
            assert_eq!(set(&store, key, value).await.unwrap_err().violations()[0].path, path);
        }
        let mut group = sample_group("nodes");
        group.spec.extra.insert("maxInstanceLifetime".into(), "7d".into());
        let error = store.instance_groups(NAME).unwrap().replace(&group).await.unwrap_err();
        assert_eq!(error.violations()[0].path, "spec.maxInstanceLifetime");
    }
}

#[tokio::test]
async fn warnings_come_as_data_and_strictness_makes_them_errors() {
    let folder = Folder::new().await;
    let (store, warnings) = with_warnings(&folder.store);
    let strict = store.clone().with_strict_validation();
    store.create_manifest(&manifest_of(NAME)).await.unwrap();
    assert!(warnings.try_recv().is_err());

    let mut group = sample_group("batch").with_spec(sample_group("").spec.with_subnets(["z".into()]));
    group.spec.extra.insert("maxSzie".into(), 9.into());
    assert_eq!(
        strict.instance_groups(NAME).unwrap().create(&group).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(store.instance_groups(NAME).unwrap().create(&group).await.unwrap().spec.extra["maxSzie"], 9);
    let given: Vec<_> = warnings.try_iter().collect();
    assert_eq!(given.iter().map(|warning| warning.reason).collect::<Vec<_>>(), ["UnknownField", "Mismatch"]);
    assert!(
        given[0].message.contains("did you mean maxSize?")
            && given[0].path.as_deref() == Some("spec.maxSzie")
    );
    // What is stored already does not stop even a strict write.
    strict.instance_groups(NAME).unwrap().replace(&group).await.unwrap();

    for (edit, reason) in [
        ("spec.kubernetesVersion=1.34.9", "Downgrade"),
        ("spec.kubernetesVersion=1.37.0", "SkippedMinorVersion"),
        ("spec.kubernetesVersion=13.5.0", "ImplausibleVersion"),
        ("spec.kubelet.networkPluginName=cni", "VersionDependent"),
        ("spec.subnets[0].name=b", "Mismatch"),
    ] {
        let edits = [edit.parse().unwrap()];
        let plan = store.plan_edits(&ClusterScope::named(NAME), &edits).await.unwrap();
        assert!(plan.warnings().iter().any(|warning| warning.reason == reason), "{plan:?}");
        assert!(strict.plan_edits(&ClusterScope::named(NAME), &edits).await.is_err(), "{edit}");
    }
}

#[tokio::test]
async fn a_stored_fault_stops_no_edit_copy_or_deletion() {
    let folder = Folder::new().await;
    let mut old = sample_cluster(NAME);
    old.spec.extra.insert("containerRuntime".into(), "docker".into());
    old.spec.extra.insert("kubeAPIServer".into(), json!({"eventTTL": "1d"}));
    folder.put(&format!("{NAME}/config"), kkp_state::model::to_yaml(&old).unwrap());

    let (store, warnings) = with_warnings(&folder.store);
    set(&store, "channel", "alpha".into()).await.unwrap();
    assert_eq!(warnings.try_iter().filter(|warning| warning.reason == "StoredFault").count(), 2);
    assert!(set(&store, "kubeAPIServer", json!({"eventTTL": "2d"})).await.is_err());

    let other = Folder::new().await;
    store.copy_cluster(NAME, &other.store, &CopyOptions::new()).await.unwrap();
    assert_eq!(other.store.get_cluster(NAME).await.unwrap().spec.extra["containerRuntime"], "docker");
    delete(&store, NAME).await.unwrap();
    assert!(folder.files().await.is_empty());
}

#[tokio::test]
async fn an_unreadable_file_can_be_repaired() {
    let folder = Folder::new().await;
    let manifest = manifest_of(NAME);
    folder.store.create_manifest(&manifest).await.unwrap();
    let groups = folder.store.instance_groups(NAME).unwrap();
    let file = format!("{NAME}/instancegroup/nodes");

    folder.put(&file, folder.text(&file).replace("maxSize: 0", "maxSize: '3'"));
    assert!(groups.get("nodes").await.is_err());
    let edits = [Edit::set("spec.maxSize", "3").unwrap()];
    let plan = folder.store.plan_group_edits(&ClusterScope::named(NAME), "nodes", &edits).await.unwrap();
    folder.store.apply_plan(&plan).await.into_complete().unwrap();
    assert_eq!(groups.get("nodes").await.unwrap().spec.max_size, Some(3));

    for torn in [&file, &format!("{NAME}/config")] {
        folder.put(torn, "a: [");
    }
    assert!(groups.modify("nodes", |_| Ok(())).await.is_err());
    assert_eq!(folder.store.replace_manifest(&manifest).await.unwrap().writes().count(), 2);
    assert_eq!(groups.get("nodes").await.unwrap().spec, manifest.instance_groups[1].spec);
}

#[tokio::test]
async fn omitted_ranges_are_filled_in_and_said() {
    let mut manifest = manifest_of(NAME);
    let spec = &mut manifest.clusters[0].spec;
    for range in [&mut spec.network_cidr, &mut spec.non_masquerade_cidr, &mut spec.subnets[0].cidr] {
        range.clear();
    }
    let folder = Folder::new().await;
    let (store, warnings) = with_warnings(&folder.store);
    store.create_manifest(&manifest).await.unwrap();
    assert_eq!(warnings.try_iter().collect::<Vec<_>>(), manifest.validate().unwrap());
    let reasons: Vec<_> = manifest.validate().unwrap().iter().map(|warning| warning.reason).collect();
    assert_eq!(reasons, ["Defaulted", "Defaulted", "SubnetWithoutCIDR"]);
    let spec = store.get_cluster(NAME).await.unwrap().spec;
    assert_eq!(
        [spec.network_cidr, spec.non_masquerade_cidr, spec.subnets[0].cidr.clone()],
        ["172.20.0.0/16", "100.64.0.0/10", ""]
    );
    assert_eq!(store.apply_manifest(&manifest).await.unwrap().writes().count(), 0);
}

#[test]
fn a_repeated_key_is_refused_at_the_top_and_warned_of_below() {
    let clean = manifest_of(NAME).to_yaml();
    for run_together in
        [clean.replace("\n---\n", ""), r#"{"kind": "A", "apiVersion": "v1", "kind": "B"}"#.into()]
    {
        assert!(Manifest::parse(run_together).unwrap_err().to_string().contains("`---` missing"));
    }
    let twice = clean.replace("  role: Node\n", "  role: Bastion\n  role: Node\n");
    let warnings = Manifest::parse(twice).unwrap().validate().unwrap();
    assert_eq!((warnings[0].reason, warnings[0].path.as_deref()), ("RepeatedKey", Some("spec.role")));
    let overridden = clean.replace("  role: Node\n", "  <<: {role: Bastion}\n  role: Node\n");
    assert_eq!(Manifest::parse(overridden).unwrap().validate().unwrap(), []);
}

#[test]
fn dense_input_is_refused_and_an_ordinary_bundle_of_that_size_loads() {
    let context = VfsContext::new().with_size_limit(1 << 20);
    for dense in
        [format!("items:\n{}", "- {a: 0}\n".repeat(100_000)), format!("[{}0]", r#"{"a":0},"#.repeat(100_000))]
    {
        assert!(Manifest::parse_with(dense, &context).unwrap_err().to_string().contains("26 MiB of memory"));
    }
    let one = manifest_of(NAME).to_yaml() + "\n---\n";
    let copies = (1 << 20) / one.len();
    assert_eq!(Manifest::parse_with(one.repeat(copies), &context).unwrap().clusters.len(), copies);
}
