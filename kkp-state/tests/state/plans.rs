//! Plans: they write nothing, and applying one writes only what it lists.

use kkp_core::Outcome;
use kkp_state::conformance::sample_group;
use kkp_state::model::FileAsset;
use kkp_state::{Clientset, ClusterScope, Edit, ErrorKind, PlanOptions, Selector, VfsContext};
use kkp_testkit::{Fault, Request, Rule};
use kube::ResourceExt;
use serde_json::json;

use crate::fixture::{Folder, manifest_of, minio, proxied, rest};

async fn group_names(store: &Clientset, cluster: &str) -> Vec<String> {
    let listing = store.instance_groups(cluster).unwrap().list(&Selector::default()).await.unwrap();
    listing.items.iter().map(ResourceExt::name_any).collect()
}

#[tokio::test]
async fn a_plan_shows_fields_but_no_secret_and_conflicts_once_stale() {
    const NAME: &str = "planned.example.com";
    let folder = Folder::new().await;
    for store in [folder.store.clone(), rest(&VfsContext::new()).await] {
        let mut manifest = manifest_of(NAME);
        store.create_manifest(&manifest).await.unwrap();
        let stored = store.get_cluster(NAME).await.unwrap();
        assert_eq!(
            store.plan_manifest(&manifest, &PlanOptions::new()).await.unwrap().changes().writes().count(),
            0
        );

        manifest.clusters[0]
            .spec
            .file_assets
            .push(FileAsset::default().with_name("a").with_content("MARKER"));
        manifest.instance_groups[1].spec.max_size = Some(5);
        let plan = store.plan_manifest(&manifest, &PlanOptions::new()).await.unwrap();
        assert!(plan.to_string().contains("~ spec.maxSize: 0 -> 5"), "{plan}");
        assert_eq!(
            json!(plan)["changes"][0]["fields"][0]["after"],
            json!([{"name": "a", "content": "(hidden)"}])
        );
        assert!(!format!("{plan} {plan:?} {}", json!(plan)).contains("MARKER"));
        assert_eq!(store.get_cluster(NAME).await.unwrap(), stored);

        let groups = store.instance_groups(NAME).unwrap();
        let meanwhile = groups
            .replace(&sample_group("nodes").with_spec(sample_group("").spec.with_max_size(2)))
            .await
            .unwrap();
        let applied = store.apply_plan(&plan).await;
        assert_eq!(applied.report.outcome("Cluster", NAME), Some(&Outcome::Updated));
        assert_eq!(
            (&*applied.failures[0].change.name, applied.failures[0].error.kind()),
            ("nodes", ErrorKind::Conflict)
        );
        assert_eq!(groups.get("nodes").await.unwrap(), meanwhile);
    }
}

#[tokio::test]
async fn addons_are_planned_by_name_only() {
    let folder = Folder::new().await;
    let mut manifest = manifest_of("a.example.com");
    manifest.addons.push(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "MARKER"}}),
    );
    let plan = folder.store.plan_manifest(&manifest, &PlanOptions::new().creating_missing()).await.unwrap();
    assert!(plan.to_string().contains("Secret/s") && !plan.to_string().contains("MARKER"));
    assert!(folder.files().await.is_empty());
    assert_eq!(folder.store.apply_plan(&plan).await.into_complete().unwrap().writes().count(), 4);
}

#[tokio::test]
async fn a_fleet_goes_on_past_each_failure() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let store = Clientset::open("do://state/fleet", &context).await.unwrap();
    for name in ["denied", "fine", "refused"] {
        let mut manifest = manifest_of(&format!("{name}.example.com"));
        if name != "refused" {
            manifest.clusters[0].spec.extra.insert("certManager".into(), json!({"enabled": true}));
        }
        store.create_manifest(&manifest).await.unwrap();
    }
    proxy.take_requests();
    let plan = store
        .plan_edits(&ClusterScope::all(), &["spec.metricsServer.enabled=true".parse().unwrap()])
        .await
        .unwrap();
    assert_eq!((proxy.requests().len(), proxy.requests().writes().len()), (4, 0));
    assert!(plan.check().unwrap_err().to_string().ends_with("in refused.example.com"));

    let denial = Rule::new(Fault::status(403))
        .matching(|request| request.is_write() && request.path.contains("denied"));
    proxy.inject(denial.times(usize::MAX));
    let applied = store.apply_plan(&plan).await;
    assert_eq!(applied.report.writes().map(|change| &change.name).collect::<Vec<_>>(), ["fine.example.com"]);
    let incomplete = applied.into_complete().unwrap_err();
    assert_eq!(incomplete.kind(), ErrorKind::Denied);
    assert!(incomplete.to_string().ends_with("in refused.example.com"));

    let typo = store
        .plan_group_edits(&ClusterScope::all(), "nodes", &[Edit::set("spec.maxSzie", "1").unwrap()])
        .await;
    assert!(typo.unwrap_err().to_string().contains("did you mean maxSize?"));
}

#[tokio::test]
async fn a_group_may_be_missing_from_some_clusters_but_not_from_all() {
    let folder = Folder::new().await;
    let store = &folder.store;
    for name in ["a.example.com", "b.example.com"] {
        store.create_manifest(&manifest_of(name)).await.unwrap();
    }
    store.instance_groups("b.example.com").unwrap().delete("nodes").await.unwrap();
    let edits = [Edit::set("spec.maxSize", "7").unwrap()];

    let plan = store.plan_group_edits(&ClusterScope::all(), "nodes", &edits).await.unwrap();
    assert_eq!(store.apply_plan(&plan).await.into_complete().unwrap().writes().count(), 1);

    let typo = store.plan_group_edits(&ClusterScope::all(), "nodez", &edits).await.unwrap_err();
    assert_eq!(typo.kind(), ErrorKind::NotFound);
    assert_eq!(typo.to_string(), "no cluster has an InstanceGroup nodez");
}

#[tokio::test]
async fn no_group_is_written_before_its_cluster() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let store = Clientset::open("do://state/order", &context).await.unwrap();
    proxy.inject(Rule::new(Fault::status(403)).matching(Request::is_write));
    assert_eq!(
        store.create_manifest(&manifest_of("a.example.com")).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_eq!(proxy.requests().writes().len(), 1);
}

#[tokio::test]
async fn pruning_spares_etcd_and_what_changed_since_the_plan() {
    const NAME: &str = "a.example.com";
    let folder = Folder::new().await;
    let store = &folder.store;
    let mut manifest = manifest_of(NAME);
    store.create_manifest(&manifest).await.unwrap();
    let groups = store.instance_groups(NAME).unwrap();
    for name in ["changed", "old"] {
        groups.create(&sample_group(name)).await.unwrap();
    }
    manifest.instance_groups.remove(0);
    assert_eq!(
        store.plan_manifest(&manifest, &PlanOptions::new()).await.unwrap().changes().writes().count(),
        0
    );

    let plan = store.plan_manifest(&manifest, &PlanOptions::new().pruning()).await.unwrap();
    assert!(plan.warnings()[0].message.contains("cloud instances are not touched"));
    groups.replace(&sample_group("changed").with_spec(sample_group("").spec.with_max_size(1))).await.unwrap();
    assert_eq!(store.apply_plan(&plan).await.into_complete().unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(group_names(store, NAME).await, ["changed", "control-plane", "nodes"]);
}
