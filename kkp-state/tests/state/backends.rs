//! Every back end against the conformance suite, and the layout of a folder.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use kkp_state::conformance::{check_clientset, check_vfs, sample_cluster, sample_group};
use kkp_state::object_store::memory::InMemory;
use kkp_state::vfs::ObjectStoreVfs;
use kkp_state::{Clientset, Environment, ErrorKind, InstanceGroup, Selector, VfsContext};
use kkp_testkit::Minio;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::fixture::{Folder, minio, populate, proxied, rest};

async fn conforms(url: &str, context: &VfsContext) {
    check_vfs(&context.path(url).unwrap()).await.unwrap();
    check_clientset(&Clientset::open(url, context).await.unwrap()).await.unwrap();
}

#[tokio::test]
async fn memory_a_folder_and_a_users_object_store_conform() {
    let context = VfsContext::new()
        .with_scheme("own", |_| Ok(Arc::new(ObjectStoreVfs::new(Arc::new(InMemory::new())))));
    let folder = Folder::new().await;
    for url in ["memfs://tests", &format!("file://{}", folder.url("a b")), "own://bucket/prefix"] {
        conforms(url, &context).await;
    }
    assert_eq!(folder.files().await, [""; 0]);
}

#[tokio::test]
async fn minio_conforms_with_and_without_a_kms() {
    let with_kms = Minio::start_with_kms().await.unwrap();
    for (server, url) in [
        (minio().await, "s3://state/conformance"),
        (minio().await, "do://state/conformance"),
        (&with_kms, "s3://state"),
    ] {
        conforms(url, &proxied(server, &[]).await.1).await;
    }
}

#[tokio::test]
async fn the_rest_back_end_conforms_and_hands_out_its_api() {
    let store = rest(&VfsContext::new()).await;
    check_clientset(&store).await.unwrap();
    populate(&store, "api.example.com", |_| ()).await;
    let api = store.api::<InstanceGroup>("api.example.com").unwrap();
    api.patch("nodes", &PatchParams::default(), &Patch::Merge(json!({"spec": {"maxSize": 9}})))
        .await
        .unwrap();
    assert_eq!(
        store.instance_groups("api.example.com").unwrap().get("nodes").await.unwrap().spec.max_size,
        Some(9)
    );
}

#[tokio::test]
#[ignore = "needs Azurite, which .ci/azurite starts"]
async fn azurite_conforms() {
    let variables = ["AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_KEY"]
        .map(|name| (name, std::env::var(format!("KKP_TEST_{name}")).unwrap()));
    assert!(variables[0].1.starts_with("http://127.0.0.1:"));
    conforms(
        "azureblob://kkp/state/prefix",
        &VfsContext::new().with_environment(Environment::from_iter(variables)),
    )
    .await;
}

#[tokio::test]
async fn a_folder_has_kops_layout_and_an_edit_changes_only_its_field() {
    let folder = Folder::new().await;
    populate(&folder.store, "a.example.com", |cluster| {
        drop(cluster.spec.extra.insert("future".into(), json!({"on": "off"})));
    })
    .await;
    let names = [
        "clusteraddons/default",
        "config",
        "instancegroup/nodes",
        "pki/private/kubernetes-ca/keyset.yaml",
        "pki/ssh/public/admin/f2f08f05dd6f41bca832b7cfbc18d990",
        "secrets/admin",
    ];
    assert_eq!(folder.files().await, names.map(|name| format!("a.example.com/{name}")));
    assert_eq!(folder.text("a.example.com/secrets/admin"), r#"{"Data":"TUFSS0VS"}"#);

    let before = ["a.example.com/config", "a.example.com/instancegroup/nodes"].map(|file| folder.text(file));
    let (mut cluster, groups) = (
        folder.store.get_cluster("a.example.com").await.unwrap(),
        folder.store.instance_groups("a.example.com").unwrap(),
    );
    assert_eq!(cluster.spec.config_base, folder.url("a.example.com"));
    cluster.spec.kubernetes_version = "1.36.0".into();
    folder.store.update_cluster(&cluster).await.unwrap();
    let mut group = groups.get("nodes").await.unwrap();
    group.spec.max_size = Some(7);
    groups.update(&group).await.unwrap();
    let raised = |text: &str| text.replacen("\n  name: ", "\n  generation: 1\n  name: ", 1);
    assert_eq!(folder.text("a.example.com/config"), raised(&before[0]).replace("1.35.0", "1.36.0"));
    assert_eq!(
        folder.text("a.example.com/instancegroup/nodes"),
        raised(&before[1]).replace("maxSize: 0", "maxSize: 7")
    );
    for file in folder.files().await {
        assert_eq!(folder.path(&file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn broken_entries_are_reported_beside_the_good_ones() {
    let folder = Folder::new().await;
    folder.store.create_cluster(&sample_cluster("good.example.com")).await.unwrap();
    folder.put("old.example.com/config", "apiVersion: kops/v1alpha2\nkind: Cluster\n---\nignored: true");
    folder.put("deep/er.example.com/config", folder.text("good.example.com/config"));
    folder.put("torn/config", "a: [MARKER");
    folder.put("group/config", kkp_state::model::to_yaml(&sample_group("config")).unwrap());
    folder.put("next/config", "apiVersion: kops.k8s.io/v1alpha3\nkind: Cluster");
    folder.put("README", "");
    let listing = folder.store.list_clusters(&Selector::default()).await.unwrap();
    assert_eq!(
        listing.items.iter().map(ResourceExt::name_any).collect::<Vec<_>>(),
        ["good.example.com", "old.example.com"]
    );
    assert_eq!(
        listing.broken.iter().map(|broken| &broken.name).collect::<Vec<_>>(),
        ["group", "next", "torn"]
    );
    assert!(
        listing.broken[1].error.to_string().contains("to convert it")
            && !format!("{listing:?}").contains("MARKER")
    );

    let missing = Clientset::open(&folder.url("typo"), &VfsContext::new()).await.unwrap();
    assert_eq!(missing.list_clusters(&Selector::default()).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn no_name_leaves_its_folder_and_no_secret_goes_to_memory() {
    let folder = Folder::new().await;
    let cluster = folder.store.create_cluster(&sample_cluster("a.example.com")).await.unwrap();
    let (secrets, groups) =
        (folder.store.secrets(&cluster).unwrap(), folder.store.instance_groups("a.example.com").unwrap());
    for name in ["../config", "..", "", "a/b", "/etc", "a\\b", "a\0"] {
        let errors = [
            secrets.replace(name, "x").await.err(),
            secrets.delete(name).await.err(),
            groups.delete(name).await.err(),
            folder.store.get_cluster(name).await.err(),
        ];
        assert!(errors.iter().all(|error| error.as_ref().unwrap().kind() == ErrorKind::Invalid), "{name}");
    }
    let mut volatile = cluster.clone();
    volatile.spec.config_base = "memfs://tests/a.example.com".into();
    assert!(
        folder
            .store
            .secrets(&volatile)
            .unwrap()
            .replace("a", "x")
            .await
            .unwrap_err()
            .to_string()
            .contains("would vanish")
    );
    assert!(
        folder
            .store
            .keys(&volatile)
            .unwrap()
            .add_primary("ca", &crate::fixture::keypair(&[1]))
            .await
            .is_err()
    );
    assert_eq!(folder.files().await, ["a.example.com/config"]);
}
