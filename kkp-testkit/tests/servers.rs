//! The kit against its own promises.
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use k8s_openapi::api::core::v1::ConfigMap;
use kkp_testkit::{ControlPlane, Fault, Minio, Rule, Verb, eventually};
use kube::Api;
use kube::api::{ListParams, ObjectMeta, PostParams};

fn config_map(name: &str) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        ..ConfigMap::default()
    }
}

#[tokio::test]
async fn faults_strike_before_or_after_the_server_acts() {
    let mut plane = ControlPlane::start().await.unwrap();
    let (proxy, access) = plane.proxy().await.unwrap();
    let api = Api::<ConfigMap>::namespaced(access.client().unwrap(), "default");
    let direct = Api::<ConfigMap>::namespaced(plane.client().unwrap(), "default");
    let create = async |name: &str| api.create(&PostParams::default(), &config_map(name)).await;
    let exists = async |name: &str| direct.get_opt(name).await.unwrap().is_some();

    proxy.inject(Rule::new(Fault::status(503)));
    assert!(create("refused").await.is_err() && !exists("refused").await);
    proxy.inject(Rule::new(Fault::LoseReply));
    assert!(create("lost").await.is_err() && exists("lost").await);
    for (fault, name, acted) in [(Fault::Hang, "held", false), (Fault::HangReply, "late", true)] {
        let trap = proxy.inject(Rule::new(fault));
        let (created, ()) = tokio::join!(create(name), async {
            trap.hit().await.unwrap();
            assert_eq!(exists(name).await, acted);
            trap.release();
        });
        created.unwrap();
    }

    api.list(&ListParams::default()).await.unwrap();
    api.get("lost").await.unwrap();
    let seen = proxy.take_requests();
    assert_eq!([Verb::Create, Verb::List, Verb::Get].map(|verb| seen.count(verb)), [4, 1, 1]);

    plane.restart().await.unwrap();
    api.get("lost").await.unwrap();
}

#[tokio::test]
async fn servers_end_when_their_owner_is_killed() {
    const NAME: &str = "servers_end_when_their_owner_is_killed";
    if std::env::var_os("KKP_TEST_OWNER").is_some() {
        let minio = Minio::start().await.unwrap();
        println!("\nport={}", minio.url().port().unwrap());
        return std::future::pending().await;
    }
    let mut owner = Command::new(std::env::current_exe().unwrap());
    owner.args(["--exact", NAME, "--nocapture"]).env("KKP_TEST_OWNER", "1").stdout(Stdio::piped());
    let mut owner = owner.spawn().unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    let port: u16 = lines.find_map(|line| line.unwrap().strip_prefix("port=")?.parse().ok()).unwrap();
    let listening = || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
    assert!(listening());
    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually("MinIO to end", async || (!listening()).then_some(())).await.unwrap();
}
