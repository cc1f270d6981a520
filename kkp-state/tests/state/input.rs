//! Manifests and URLs as people save and type them.

use kkp_state::conformance::{sample_cluster, sample_group};
use kkp_state::model::{CLUSTER_LABEL, SshCredential};
use kkp_state::{Clientset, Environment, Manifest, VfsContext};
use kube::ResourceExt;
use proptest::prelude::*;
use serde_json::json;

use crate::fixture::{Folder, SSH_KEY};

fn manifest() -> Manifest {
    let (mut manifest, label) = (Manifest::default(), || (CLUSTER_LABEL.into(), "a.example.com".into()));
    manifest.clusters.push(sample_cluster("a.example.com"));
    manifest.instance_groups.push(sample_group("nodes"));
    manifest.instance_groups[0].labels_mut().extend([label()]);
    manifest.ssh_credentials.push(SshCredential::new(SSH_KEY));
    manifest.ssh_credentials[0].labels_mut().extend([label()]);
    manifest
        .addons
        .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"text": "one\n---\ntwo\n"}}));
    manifest
}

#[test]
fn every_ordinary_form_reads_like_the_clean_one() {
    let (expected, clean) = (manifest(), manifest().to_yaml());
    let as_json = json!([
        expected.clusters[0],
        expected.instance_groups[0],
        expected.ssh_credentials[0],
        expected.addons[0]
    ]);
    let forms: [Vec<u8>; 6] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!(
            "# header\n---\n---\n{}\n--- # the end\n",
            clean.replace("\n---\n", "\n--- # next\n# nothing\n---  \n")
        )
        .into(),
        clean.replacen("name: a\n", "name: &zone a\n", 1).replacen("name: a\n", "name: *zone\n", 1).into(),
        format!("{as_json:#}").replace("  ", "\t").into(),
        json!({"apiVersion": "v1", "kind": "List", "items": as_json}).to_string().into(),
    ];
    for form in forms {
        assert_eq!(Manifest::parse(form).unwrap(), expected);
    }
}

#[test]
fn faults_and_limits_are_named() {
    let refusal = |text: &str| Manifest::parse(text).unwrap_err().to_string();
    assert!(
        refusal("---\n\n---\napiVersion: kops.k8s.io/v1alpha3\nkind: Cluster").contains("line 4: v1alpha3")
    );
    assert!(refusal("kind: Cluster").contains("apiVersion") && refusal(&"[".repeat(200)).contains("128"));
    assert!(refusal(&" ".repeat((32 << 20) + 1)).contains("32 MiB"));
    let bundle = format!("apiVersion: v1\nkind: Big\nitems: [{}]", "a,".repeat(300_000));
    assert_eq!(Manifest::parse(&bundle).unwrap().addons.len(), 1);
    assert!(Manifest::parse_with(bundle, &VfsContext::new().with_size_limit(1000)).is_err());
}

#[tokio::test]
async fn a_manifest_is_checked_whole_before_anything_is_written() {
    let (folder, mut faulty) = (Folder::new().await, manifest());
    faulty.instance_groups[0].spec.role = "Worker".into();
    faulty.ssh_credentials[0].spec.public_key = "MARKER".into();
    let error = folder.store.create_manifest(&faulty).await.unwrap_err().to_string();
    assert!(
        error.contains("spec.role")
            && error.contains("SSH key")
            && !error.contains("MARKER")
            && folder.files().await.is_empty()
    );
    assert!(folder.store.replace_manifest(&manifest()).await.is_err() && folder.files().await.is_empty());

    assert_eq!(folder.store.create_manifest(&manifest()).await.unwrap().len(), 4);
    let cluster = folder.store.get_cluster("a.example.com").await.unwrap();
    assert_eq!(folder.store.addons(&cluster).unwrap().list().await.unwrap(), manifest().addons);
    assert!(
        folder.store.create_manifest(&manifest()).await.unwrap_err().to_string().contains("exists already")
    );
    folder.store.instance_groups("a.example.com").unwrap().delete("nodes").await.unwrap();
    let resumed = folder.store.apply_manifest(&manifest()).await.unwrap();
    assert_eq!(
        [&resumed[0].outcome, &resumed[1].outcome],
        [&kkp_core::Outcome::Unchanged, &kkp_core::Outcome::Created]
    );
}

#[tokio::test]
async fn store_urls_are_tidied_or_refused() {
    let context = VfsContext::new();
    for (typed, meant) in [
        (" S3://bucket//a b/%20/\r\n", "s3://bucket/a b/%20"),
        ("file:///a/./b/../c/", "/a/c"),
        ("memfs://x/", "memfs://x"),
    ] {
        assert_eq!(context.path(typed).unwrap().to_string(), meant);
    }
    for (typed, cause) in [
        ("swift://a", "Swift"),
        ("ftp://a", "no known scheme"),
        ("s3:/bucket", "two slashes"),
        ("s3://", "BUCKET"),
        ("s3://id:MARKER@bucket", "without credentials"),
        ("s3://bucket/a/../b", ". or .."),
        ("azureblob://container", "ACCOUNT/CONTAINER"),
        ("'s3://bucket'", "a quote"),
        ("~/state", "only a shell"),
    ] {
        let error = context.path(typed).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("MARKER"), "{error}");
    }
    let home = Folder::new().await;
    home.put(".kops/config", "\u{feff}# mine\r\nkops_state_store: memfs://from-file/\r\n");
    let context = context.with_environment(Environment::from_iter([("HOME", home.url(""))]));
    assert_eq!(
        format!("{:?}", Clientset::open_default(&context).await.unwrap()),
        "Clientset(memfs://from-file)"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::fixture::seeded() })]
    #[test]
    fn a_url_that_is_accepted_displays_as_one_that_means_the_same(url in "(memfs://|file://|/)[a-c/. %:@?\\\\é]{0,10}[a-c]") {
        if let Ok(path) = VfsContext::new().path(&url) {
            prop_assert_eq!(VfsContext::new().path(&path.to_string()).unwrap().to_string(), path.to_string());
        }
    }
}
