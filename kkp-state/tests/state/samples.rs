//! What kOps itself wrote.

use kkp_state::model::to_yaml;
use kkp_state::secrecy::ExposeSecret;
use kkp_state::{Clientset, Manifest, Selector, VfsContext};
use kkp_testkit::{ControlPlane, conformance_dir};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::fixture::{Folder, delete, rest};

async fn reads_as_described(store: &Clientset) {
    let (all, alpha) = (Selector::default(), store.get_cluster("alpha.example.com").await.unwrap());
    assert_eq!(
        json!(alpha.spec.cloud_labels),
        json!({"backup": "yes", "cost-centre": "0123", "monitoring": "off", "rack2": "a", "rack10": "b"})
    );
    assert_eq!(alpha.spec.file_assets[0].mode, "0644");
    let groups =
        store.instance_groups("beta.k8s.local").unwrap().list(&all).await.unwrap().into_complete().unwrap();
    assert_eq!(
        (&*groups[1].name_any(), &*groups[1].labels()["kops.k8s.io/cluster"]),
        ("nodes-fsn1", "beta.k8s.local")
    );
    assert_eq!(
        store.secrets(&alpha).unwrap().get("admin").await.unwrap().expose_secret(),
        b"not-a-real-secret"
    );
    let keyset = store.keys(&alpha).unwrap().list(&all).await.unwrap().into_complete().unwrap().remove(0);
    let primary = keyset.primary().unwrap();
    assert_eq!(
        (&*primary.id, keyset.trust_bundle().matches("BEGIN").count()),
        ("7723117796640246429472499190", 2)
    );
    let keypair = kkp_state::model::Keypair::new(primary.certificate().unwrap())
        .unwrap()
        .with_private_key(primary.private_key().unwrap().expose_secret());
    let mut rebuilt = kkp_state::Keyset::new("ca");
    rebuilt.add_primary(&keypair.unwrap()).unwrap();
    assert_eq!(&rebuilt.spec.keys[0], primary);
    assert!(
        store.ssh_credentials(&alpha).unwrap().list().await.unwrap()[0]
            .spec
            .public_key
            .ends_with(" sample@example.com")
    );
    assert!(
        store
            .secrets(&store.get_cluster("beta.k8s.local").await.unwrap())
            .unwrap()
            .list()
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn both_sample_stores_read_as_described_and_are_rewritten_byte_for_byte() {
    let (samples, context) = (conformance_dir().unwrap().join("samples"), VfsContext::new());
    let root = context.path(samples.join("kops-store").to_str().unwrap()).unwrap();
    let store = Clientset::from_path(root.clone(), &context);
    reads_as_described(&store).await;
    let addons =
        store.addons(&store.get_cluster("alpha.example.com").await.unwrap()).unwrap().list().await.unwrap();
    assert_eq!(
        (&addons[0]["data"]["enabled"], &addons[1]["percentageOfNodesToScore"]),
        (&json!("on"), &json!(50))
    );

    let copy = Folder::new().await;
    for name in ["alpha.example.com", "beta.k8s.local"] {
        store.copy_cluster(name, &copy.store, &kkp_state::CopyOptions::new()).await.unwrap();
    }
    for file in
        copy.files().await.iter().filter(|file| file.starts_with("alpha") && !file.contains("/nodes-"))
    {
        let original =
            String::from_utf8(root.join(file).unwrap().read().await.unwrap().unwrap().content).unwrap();
        assert_eq!(
            copy.text(file)
                .replace(&format!("  configBase: {}\n", copy.url("alpha.example.com")), "")
                .trim_end(),
            original.trim_end()
        );
    }

    let plane = ControlPlane::shared().await.unwrap();
    for namespace in ["alpha-example-com", "beta-k8s-local"] {
        plane.create_namespace(namespace).await.unwrap();
    }
    plane.apply(&std::fs::read_to_string(samples.join("kops-rest.yaml")).unwrap()).await.unwrap();
    reads_as_described(&rest(&context).await).await;
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn every_upstream_manifest_comes_back_equal() {
    let files = std::fs::read_dir(conformance_dir().unwrap().join("upstream/kops-manifests"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let (folder, mut counts) = (Folder::new().await, (0, 0));
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml")) {
        let manifest = Manifest::from_file(&file, &VfsContext::new()).unwrap();
        folder
            .store
            .create_manifest(&manifest)
            .await
            .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let name = manifest.clusters[0].name_any();
        // Another reader compares the original with what was stored.
        for original in
            serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(&file).unwrap()).unwrap()
        {
            let path = match original["kind"].as_str().unwrap() {
                "Cluster" => "config".into(),
                "InstanceGroup" => {
                    format!("instancegroup/{}", original["metadata"]["name"].as_str().unwrap())
                }
                _ => "clusteraddons/default".into(),
            };
            let stored: Value = serde_saphyr::from_str(&folder.text(&format!("{name}/{path}"))).unwrap();
            assert_eq!(
                (&stored["spec"], &stored["metadata"]["labels"]),
                (&original["spec"], &original["metadata"]["labels"]),
                "{}",
                file.display()
            );
        }
        assert_eq!(
            to_yaml(&folder.store.get_cluster(&name).await.unwrap().spec).unwrap(),
            to_yaml(&manifest.clusters[0].spec).unwrap()
        );
        delete(&folder.store, &name).await.unwrap();
        counts = (counts.0 + 1, counts.1 + manifest.instance_groups.len());
    }
    assert_eq!((counts, folder.files().await.len()), ((59, 169), 0));
}
