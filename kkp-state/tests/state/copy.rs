//! Copying a cluster between stores.

use kkp_core::Outcome;
use kkp_state::conformance::sample_group;
use kkp_state::model::to_yaml;
use kkp_state::{Clientset, CopyOptions, ErrorKind};
use kkp_testkit::{Fault, Request, Rule, conformance_dir};
use serde_json::json;

use crate::fixture::{Folder, SSH_KEY, delete, minio, populate, proxied, rest};

#[tokio::test]
async fn a_cluster_travels_through_every_back_end_and_is_independent_of_the_original() {
    let ((_proxy, context), first, last, base) =
        (proxied(minio().await, &[]).await, Folder::new().await, Folder::new().await, Folder::new().await);
    let (name, backups) = ("travel.example.com", "travel.example.com/backups/etcd/main");
    let cluster = populate(&first.store, name, |cluster| {
        cluster.spec.etcd_clusters[0].backups.backup_store = first.url(backups);
        cluster.spec.extra.insert("future".into(), json!(1));
    })
    .await;
    first.put(&format!("{backups}/1"), "");
    first.store.secrets(&cluster).unwrap().replace("system:dns", "x").await.unwrap();
    let keyset = first.text("travel.example.com/pki/private/kubernetes-ca/keyset.yaml");

    let (bucket, api) = (Clientset::open("s3://state/travel", &context).await.unwrap(), rest(&context).await);
    let source = Clientset::open(&first.url(""), &context).await.unwrap();
    let report = source.copy_cluster(name, &bucket, &CopyOptions::new()).await.unwrap();
    assert!(
        report.writes().count() == 7
            && matches!(
                report.outcome("Files", &first.url("travel.example.com/backups")),
                Some(Outcome::Skipped(_))
            )
    );
    delete(&source, name).await.unwrap();

    let options = CopyOptions::new().with_config_base(base.url(name));
    let report = bucket.copy_cluster(name, &api, &options).await.unwrap();
    assert!(matches!(report.outcome("Secret", "system:dns"), Some(Outcome::Skipped(_))));
    assert_eq!(
        report.to_string().contains("spec.future"),
        conformance_dir().is_some(),
        "only the real CRD prunes"
    );
    assert_eq!(bucket.copy_cluster(name, &api, &options).await.unwrap().writes().count(), 0);
    delete(&bucket, name).await.unwrap();

    api.copy_cluster(name, &last.store, &CopyOptions::new()).await.unwrap();
    delete(&api, name).await.unwrap();
    let arrived = last.store.get_cluster(name).await.unwrap().spec;
    assert_eq!(
        (arrived.config_base, &arrived.etcd_clusters[0].backups.backup_store),
        (last.url(name), &last.url(backups))
    );
    assert_eq!((last.files().await.len(), base.files().await.len()), (6, 0));
    assert!(
        last.text("travel.example.com/pki/private/kubernetes-ca/keyset.yaml")
            .ends_with(keyset.split_once("\nspec:").unwrap().1)
    );
}

#[tokio::test]
async fn an_interrupted_copy_is_finished_by_the_next() {
    let ((proxy, context), source) = (proxied(minio().await, &[]).await, Folder::new().await);
    populate(&source.store, "a.example.com", |_| ()).await;
    context
        .path("do://state/resumed/probe")
        .unwrap()
        .write(b"", kkp_state::vfs::Condition::Absent)
        .await
        .unwrap();
    for done in 0..6 {
        let target = Clientset::open(&format!("do://state/resumed/{done}"), &context).await.unwrap();
        proxy.inject(Rule::new(Fault::status(403)).matching(Request::is_write).after(done));
        source.store.copy_cluster("a.example.com", &target, &CopyOptions::new()).await.unwrap_err();
        assert_eq!(
            source
                .store
                .copy_cluster("a.example.com", &target, &CopyOptions::new())
                .await
                .unwrap()
                .writes()
                .count(),
            6 - done
        );
    }
}

#[tokio::test]
async fn a_different_cluster_is_never_written_to() {
    let (source, target) = (Folder::new().await, Folder::new().await);
    populate(&source.store, "a.example.com", |_| ()).await;
    // The same spec, but another CA.
    populate(&target.store, "a.example.com", |_| ()).await;
    target.store.instance_groups("a.example.com").unwrap().delete("nodes").await.unwrap();
    let error =
        source.store.copy_cluster("a.example.com", &target.store, &CopyOptions::new()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::AlreadyExists && error.to_string().contains("different Keyset"),
        "{error}"
    );
    assert_eq!(target.files().await.len(), 5);
    assert!(source.store.copy_cluster("a.example.com", &source.store, &CopyOptions::new()).await.is_err());
}

#[tokio::test]
async fn names_and_ssh_keys_that_kops_accepted_are_carried() {
    let (source, target) = (Folder::new().await, Folder::new().await);
    populate(&source.store, "a.example.com", |_| ()).await;
    source.put("a.example.com/instancegroup/GPU_nodes", to_yaml(&sample_group("GPU_nodes")).unwrap());
    let (file, bare) = (
        "a.example.com/pki/ssh/public/admin/f2f08f05dd6f41bca832b7cfbc18d990",
        SSH_KEY.rsplit_once(' ').unwrap().0,
    );
    for text in [format!("no-pty {bare}"), format!("# ours\ncommand=\"echo \\\"a b\\\"\"\t{bare}\n{SSH_KEY}")]
    {
        source.put(file, &text);
        source.store.copy_cluster("a.example.com", &target.store, &CopyOptions::new()).await.unwrap();
        assert_eq!((target.files().await, target.text(file)), (source.files().await, text));
        delete(&target.store, "a.example.com").await.unwrap();
    }
}
