//! Deleting a cluster, and everything that must survive it.

use k8s_openapi::api::core::v1::Namespace;
use kkp_state::conformance::sample_cluster;
use kkp_state::model::to_yaml;
use kkp_state::{Clientset, DeleteOptions, ErrorKind, Selector, VfsContext};
use kkp_testkit::{ControlPlane, Fault, Rule, Verb};
use kube::Api;
use serde_json::json;

use crate::fixture::{Folder, delete, minio, populate, proxied, rest};

#[tokio::test]
async fn an_unknown_file_blocks_everything_and_backups_can_stay() {
    let (folder, name) = (Folder::new().await, "a.b.example.com");
    populate(&folder.store, "a-b.example.com", |_| ()).await;
    let mut expected = folder.files().await;
    populate(&folder.store, name, |_| ()).await;
    for file in ["backups/etcd/1", "kops-version.txt", ".lock"] {
        folder.put(&format!("{name}/{file}"), "");
    }
    let before = folder.files().await;
    assert!(
        delete(&folder.store, name).await.unwrap_err().to_string().contains(".lock is not a file of kOps'")
    );
    assert_eq!(folder.files().await, before);

    std::fs::remove_file(folder.path(&format!("{name}/.lock"))).unwrap();
    let plan =
        async || folder.store.plan_delete(name, &DeleteOptions::new().keeping_backups()).await.unwrap();
    let stale = plan().await;
    folder.put(&format!("{name}/secrets/new"), "");
    assert_eq!(folder.store.delete_cluster(&stale).await.unwrap_err().kind(), ErrorKind::Conflict);
    folder.store.delete_cluster(&plan().await).await.unwrap();
    expected.push(format!("{name}/backups/etcd/1"));
    assert_eq!(folder.files().await, expected);
}

#[tokio::test]
async fn a_place_that_is_not_the_clusters_own_is_refused() {
    let (folder, elsewhere, links) = (Folder::new().await, Folder::new().await, Folder::new().await);
    populate(&folder.store, "victim.example.com", |_| ()).await;
    populate(&elsewhere.store, "thief.example.com", |_| ()).await;
    std::os::unix::fs::symlink(folder.path("victim.example.com"), links.path("link")).unwrap();
    for (field, url) in [
        ("configBase", folder.url("victim.example.com/")),
        ("configBase", format!("file://{}", folder.url("x/../victim.example.com/backups"))),
        ("configBase", links.url("link")),
        ("configBase", folder.url("")),
        ("secretStore", folder.url("victim.example.com/secrets")),
        ("keyStore", folder.url("")),
        ("configBase", elsewhere.url("thief.example.com")),
    ] {
        let mut thief = json!(sample_cluster("thief.example.com"));
        thief["spec"][field] = json!(url);
        if !url.starts_with(&elsewhere.url("")) {
            let refusal = folder
                .store
                .create_cluster(&serde_json::from_value(thief.clone()).unwrap())
                .await
                .unwrap_err();
            assert_eq!(refusal.violations()[0].path, format!("spec.{field}"));
        }
        folder.put("thief.example.com/config", to_yaml(&thief).unwrap());
        assert!(
            delete(&folder.store, "thief.example.com").await.unwrap_err().to_string().contains("refusing"),
            "{url}"
        );
        assert_eq!((folder.files().await.len(), elsewhere.files().await.len()), (7, 6));
    }
}

#[tokio::test]
async fn stores_elsewhere_lose_only_what_is_kops() {
    let (folder, outside) = (Folder::new().await, Folder::new().await);
    let spread = |cluster: &mut kkp_state::Cluster| {
        (cluster.spec.config_base, cluster.spec.secret_store, cluster.spec.key_store) =
            (outside.url("base"), outside.url("vault"), outside.url("keys"));
    };
    populate(&folder.store, "spread.example.com", spread).await;
    let mut stored = json!(folder.store.get_cluster("spread.example.com").await.unwrap());
    stored["spec"]["serviceAccountIssuerDiscovery"] = json!({"discoveryStore": outside.url("oidc")});
    folder.put("spread.example.com/config", to_yaml(&stored).unwrap());
    for file in [
        "base/cluster-completed.spec",
        "keys/issued/ca/1.crt",
        "keys/notes.txt",
        "keys/private/ca/1.key",
        "keys/private/vpn/server.key",
        "oidc/index.html",
        "oidc/openid/v1/jwks",
        "vault/notes.txt",
    ] {
        outside.put(file, "text");
    }
    delete(&folder.store, "spread.example.com").await.unwrap();
    assert_eq!(
        (folder.files().await.len(), outside.files().await),
        (
            0,
            ["keys/notes.txt", "keys/private/vpn/server.key", "oidc/index.html", "vault/notes.txt"]
                .map(String::from)
                .into()
        )
    );
}

#[tokio::test]
async fn an_interrupted_deletion_can_be_repeated() {
    let ((s3_proxy, context), (api_proxy, access)) =
        (proxied(minio().await, &[]).await, ControlPlane::shared().await.unwrap().proxy().await.unwrap());
    let (bucket, api) = (
        Clientset::open("s3://state/interrupted", &context).await.unwrap(),
        Clientset::from_client(access.client().unwrap(), &context),
    );
    for (store, proxy) in [(&bucket, &s3_proxy), (&api, &api_proxy)] {
        for done in 0..6 {
            let name = format!("interrupted-{done}.example.com");
            let cluster = populate(store, &name, |_| ()).await;
            let outage = proxy.inject(
                Rule::new(Fault::status(403))
                    .matching(|request| request.verb == Verb::Delete)
                    .after(done)
                    .times(99),
            );
            delete(store, &name).await.unwrap_err();
            outage.release();
            delete(store, &name).await.unwrap();
            assert!(store.plan_delete(&name, &DeleteOptions::new()).await.unwrap().removals().is_empty());
            assert!(store.ssh_credentials(&cluster).unwrap().list().await.unwrap().is_empty());
        }
    }
    assert_eq!(context.path("s3://state/interrupted").unwrap().list_tree().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn names_that_share_a_namespace_never_touch_each_other() {
    let (store, plane) = (rest(&VfsContext::new()).await, ControlPlane::shared().await.unwrap());
    plane.create_namespace("a-b-example-com").await.unwrap();
    populate(&store, "a-b.example.com", |_| ()).await;
    let twin = sample_cluster("a.b.example.com");
    assert!(store.create_cluster(&twin).await.unwrap_err().to_string().contains("would share the namespace"));
    delete(&store, "a.b.example.com").await.unwrap();
    assert!(
        store.instance_groups("a.b.example.com").unwrap().delete("nodes").await.is_err()
            && store.secrets(&twin).unwrap().find("admin").await.is_err()
    );

    // kOps itself lets both be created.
    let api = store.api::<kkp_state::Cluster>("a.b.example.com").unwrap();
    api.create(&kube::api::PostParams::default(), &twin).await.unwrap();
    assert!(
        delete(&store, "a.b.example.com").await.unwrap_err().to_string().contains("shares its namespace")
    );
    assert_eq!(
        store
            .instance_groups("a-b.example.com")
            .unwrap()
            .list(&Selector::default())
            .await
            .unwrap()
            .items
            .len(),
        1
    );

    api.delete("a.b.example.com", &kube::api::DeleteParams::default()).await.unwrap();
    delete(&store, "a-b.example.com").await.unwrap();
    let namespace = Api::<Namespace>::all(plane.client().unwrap()).get("a-b-example-com").await.unwrap();
    assert!(namespace.metadata.deletion_timestamp.is_none(), "the SDK did not make this namespace");
}

#[tokio::test]
async fn no_other_stores_cluster_and_no_neighbour_loses_its_files() {
    let (original, folder, api) = (Folder::new().await, Folder::new().await, rest(&VfsContext::new()).await);
    let exported = populate(&original.store, "exported.example.com", |_| ()).await;
    api.create_cluster(&exported).await.unwrap();
    assert!(delete(&api, "exported.example.com").await.unwrap_err().to_string().contains("in another store"));

    original.put("next/config", "{apiVersion: kops.k8s.io/v1alpha3, kind: Cluster}");
    let neighbour = json!({"apiVersion": "kops.k8s.io/v1alpha3", "kind": "Cluster", "spec": {"configStore": {"base": original.url("shared")}}});
    folder.put("neighbour.example.com/config", to_yaml(&neighbour).unwrap());
    for (field, place) in
        [("configBase", "next"), ("keyStore", "exported.example.com/pki"), ("secretStore", "shared/vault")]
    {
        let mut thief = json!(sample_cluster("thief.example.com"));
        thief["spec"][field] = json!(original.url(place));
        folder.put("thief.example.com/config", to_yaml(&thief).unwrap());
        assert!(
            delete(&folder.store, "thief.example.com").await.unwrap_err().to_string().contains("refusing"),
            "{place}"
        );
    }
    assert_eq!(original.files().await.len(), 7);
}

#[tokio::test]
async fn a_neighbours_keys_and_backups_in_the_folder_block_its_deletion() {
    let (folder, name) = (Folder::new().await, "host.example.com");
    populate(&folder.store, name, |_| ()).await;
    let mut guest = sample_cluster("guest.example.com");
    guest.spec.etcd_clusters[0].backups.backup_store = folder.url("host.example.com/backups/etcd/main");
    folder.store.create_cluster(&guest).await.unwrap();
    let blockers =
        async |options| folder.store.plan_delete(name, &options).await.unwrap().blockers().concat();
    assert!(blockers(DeleteOptions::new()).await.contains("change its backupStore"));
    assert_eq!(blockers(DeleteOptions::new().keeping_backups()).await, "");

    guest.spec.key_store = folder.url("host.example.com/pki");
    folder.put("guest.example.com/config", to_yaml(&guest).unwrap());
    assert!(blockers(DeleteOptions::new().keeping_backups()).await.contains("change its keyStore"));
}

#[tokio::test]
async fn two_clusters_cannot_share_a_base_outside_their_store() {
    let (folder, api) = (Folder::new().await, rest(&VfsContext::new()).await);
    for store in [&folder.store, &api] {
        let outside = Folder::new().await;
        let create = async |name, base| {
            let mut cluster = sample_cluster(name);
            cluster.spec.config_base = outside.url(base);
            store.create_cluster(&cluster).await
        };
        create("based.example.com", "base").await.unwrap();
        for base in ["base/", "base/inner", ""] {
            let refusal = create("rebased.example.com", base).await.unwrap_err().to_string();
            assert!(refusal.contains("config base of the cluster based.example.com"), "{refusal}");
        }
        create("rebased.example.com", "base-2").await.unwrap();
    }
}
