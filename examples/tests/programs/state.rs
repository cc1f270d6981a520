//! The `state` program.

use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use kkp_testkit::{ControlPlane, Minio};
use serde_json::Value;
use tokio::process::Command;

use crate::fixture::{example, file, outcome};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kops-cluster.yaml");

fn state(url: &str, environment: &[(&str, String)], args: &str) -> Command {
    let mut command = example("state");
    command
        .envs(environment.iter().cloned())
        .env("KOPS_STATE_STORE", url)
        .args(args.split(' ').map(|arg| if arg == "MANIFEST" { MANIFEST } else { arg }));
    command
}

async fn max_size(url: &str, environment: &[(&str, String)]) -> i64 {
    let objects: Value = serde_json::from_str(
        &outcome(&mut state(url, environment, "get shop.example.com -o json")).await.unwrap(),
    )
    .unwrap();
    objects[2]["spec"]["maxSize"].as_i64().unwrap()
}

async fn race(url: &str, environment: &[(&str, String)]) {
    let run = async |args: &str| outcome(&mut state(url, environment, args)).await;
    let creates = join_all([(); 8].map(|()| run("create -f MANIFEST"))).await;
    assert_eq!(creates.iter().flatten().count(), 1, "{creates:?}");
    run("scale shop.example.com nodes --by -3").await.unwrap();
    let writer = async |()| {
        for _ in 0..25 {
            run("scale shop.example.com nodes --by 1").await.unwrap();
        }
    };
    join_all([(); 8].map(writer)).await;
    assert_eq!(max_size(url, environment).await, 200);

    run("replace -f MANIFEST").await.unwrap();
    assert!(run("delete shop.example.com").await.unwrap().contains("add --yes"));
    assert_eq!(
        (max_size(url, environment).await, run("list").await.unwrap()),
        (3, "shop.example.com\taws\t1.35.0\n".into())
    );
    run("delete shop.example.com --yes").await.unwrap();
    assert_eq!(run("list").await.unwrap(), "");
}

#[tokio::test]
async fn eight_processes_lose_no_update_in_a_folder() {
    race(tempfile::tempdir().unwrap().path().to_str().unwrap(), &[]).await;
}

#[tokio::test]
async fn eight_processes_lose_no_update_on_minio() {
    let minio = Minio::start().await.unwrap();
    race("s3://state/prefix/", &minio.environment()).await;
}

#[tokio::test]
async fn eight_processes_lose_no_update_on_rest() {
    let kubeconfig = file(ControlPlane::shared().await.unwrap().access().kubeconfig());
    race("k8s://", &[("KUBECONFIG", kubeconfig.path().display().to_string())]).await;
}

#[tokio::test]
async fn a_change_is_validated_planned_and_applied() {
    let folder = tempfile::tempdir().unwrap();
    let url = folder.path().to_str().unwrap();
    let run = async |args: &str| outcome(&mut state(url, &[], args)).await;
    let typo = file(std::fs::read_to_string(MANIFEST).unwrap().replace("maxSize: 3", "maxSzie: 3"));
    let typo = typo.path().display();
    run("validate --strict -f MANIFEST").await.unwrap();
    run(&format!("validate -f {typo}")).await.unwrap();
    for command in ["validate", "create"] {
        assert!(
            run(&format!("{command} --strict -f {typo}"))
                .await
                .unwrap_err()
                .contains("did you mean maxSize?")
        );
    }

    run("create -f MANIFEST").await.unwrap();
    assert!(
        run("set --all --group nodes spec.maxSize=9 --dry-run")
            .await
            .unwrap()
            .contains("~ spec.maxSize: 3 -> 9")
    );
    assert_eq!(max_size(url, &[]).await, 3);
    run("set shop.example.com --group nodes spec.maxSize=9 --unset spec.machineType").await.unwrap();
    assert!(run("replace -f MANIFEST --dry-run --prune").await.unwrap().contains("+ spec.machineType"));
    assert_eq!(max_size(url, &[]).await, 9);
    assert_eq!(run("certificates --expiring-within 90d").await.unwrap(), "");
    assert!(run("kubeconfig shop.example.com").await.unwrap_err().contains("kubernetes-ca"));
}

fn files_below(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn a_killed_writer_leaves_the_old_object_or_the_new() {
    let folder = tempfile::tempdir().unwrap();
    let url = folder.path().to_str().unwrap();
    // A large group widens the time in which the kill hits the write.
    let manifest = file(
        std::fs::read_to_string(MANIFEST)
            .unwrap()
            .replace("role: Node,", &format!("role: Node, note: {},", "x".repeat(100_000))),
    );
    outcome(state(url, &[], "create -f").arg(manifest.path())).await.unwrap();
    let (mut size, mut delay) = (3, Duration::from_millis(5));
    for _ in 0..60 {
        let mut writer = state(url, &[], "scale shop.example.com nodes --by 1")
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        tokio::time::sleep(delay).await;
        writer.kill().await.unwrap();
        let after = max_size(url, &[]).await;
        assert!(after == size || after == size + 1);
        // Home in on the moment of the write.
        (size, delay) = (after, delay.mul_f64(if after == size { 1.15 } else { 0.9 }));
        assert_eq!(
            files_below(folder.path())
                .iter()
                .filter(|file| !file.parent().unwrap().ends_with("clusteraddons"))
                .count(),
            3
        );
    }
    outcome(&mut state(url, &[], "scale shop.example.com nodes --by 1")).await.unwrap();
    assert_eq!(files_below(folder.path()).len(), 3);
}
