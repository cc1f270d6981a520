//! The stores, servers and sample data that the tests share.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};

use kkp_state::conformance::{sample_cluster, sample_group};
use kkp_state::model::{CLUSTER_LABEL, Keypair};
use kkp_state::{Clientset, Cluster, DeleteOptions, Manifest, Result, VfsContext, Warning};
use kkp_testkit::{ControlPlane, Minio, Proxy};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::OnceCell;

pub(crate) const SSH_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJnMR1Blscn8+qu+tQd75TAEDdI2WONoFz6v51XXXtBs sample";

pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(11),
        failure_persistence: None,
        ..Default::default()
    }
}

pub(crate) async fn minio() -> &'static Minio {
    static SERVER: OnceCell<Minio> = OnceCell::const_new();
    SERVER.get_or_init(async || Minio::start().await.unwrap()).await
}

/// A context that reaches MinIO through a proxy.
pub(crate) async fn proxied(minio: &Minio, more: &[(&'static str, &str)]) -> (Proxy, VfsContext) {
    let proxy = Proxy::start(minio.url()).await.unwrap();
    let more = more.iter().map(|(name, value)| (*name, (*value).into()));
    let environment = minio
        .environment()
        .into_iter()
        .chain([("S3_ENDPOINT", format!("{}\n", proxy.url()))])
        .chain(more)
        .collect();
    (proxy, VfsContext::new().with_environment(environment))
}

pub(crate) async fn rest(context: &VfsContext) -> Clientset {
    Clientset::from_client(ControlPlane::shared().await.unwrap().client().unwrap(), context)
}

pub(crate) struct Folder {
    pub(crate) store: Clientset,
    dir: TempDir,
}

impl Folder {
    pub(crate) async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: Clientset::open(dir.path().to_str().unwrap(), &VfsContext::new()).await.unwrap(), dir }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub(crate) fn url(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    pub(crate) fn put(&self, relative: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), content).unwrap();
    }

    pub(crate) fn text(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    pub(crate) async fn files(&self) -> Vec<String> {
        VfsContext::new().path(&self.url("")).unwrap().list_tree().await.unwrap()
    }
}

/// A certificate and its key, in PEM.
pub(crate) fn pems(serial: &[u8]) -> (String, String) {
    let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.serial_number = Some(rcgen::SerialNumber::from_slice(serial));
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

pub(crate) fn keypair(serial: &[u8]) -> Keypair {
    let (certificate, key) = pems(serial);
    Keypair::new(certificate).unwrap().with_private_key(key).unwrap()
}

/// A cluster with one of everything.
pub(crate) async fn populate(store: &Clientset, name: &str, edit: impl FnOnce(&mut Cluster)) -> Cluster {
    let mut cluster = sample_cluster(name);
    edit(&mut cluster);
    let cluster = store.create_cluster(&cluster).await.unwrap();
    store.instance_groups(name).unwrap().create(&sample_group("nodes")).await.unwrap();
    store.secrets(&cluster).unwrap().replace("admin", "MARKER").await.unwrap();
    store.keys(&cluster).unwrap().add_primary("kubernetes-ca", &keypair(&[1])).await.unwrap();
    store.ssh_credentials(&cluster).unwrap().add(SSH_KEY).await.unwrap();
    if let Ok(addons) = store.addons(&cluster) {
        addons
            .replace(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "on"}})])
            .await
            .unwrap();
    }
    cluster
}

/// The sample cluster, with the groups `control-plane` and `nodes`.
pub(crate) fn manifest_of(name: &str) -> Manifest {
    let mut manifest = Manifest::default();
    manifest.clusters.push(sample_cluster(name));
    for (group, role) in [("control-plane", "Master"), ("nodes", "Node")] {
        let mut group = sample_group(group);
        group.spec.role = role.into();
        group.metadata.labels = Some([(CLUSTER_LABEL.into(), name.into())].into());
        manifest.instance_groups.push(group);
    }
    manifest
}

/// The store, and the warnings that its writes have given.
pub(crate) fn with_warnings(store: &Clientset) -> (Clientset, Receiver<Warning>) {
    let (sender, receiver) = channel();
    (store.clone().with_warning_handler(move |warning| drop(sender.send(warning.clone()))), receiver)
}

pub(crate) async fn delete(store: &Clientset, name: &str) -> Result<()> {
    store.delete_cluster(&store.plan_delete(name, &DeleteOptions::new()).await?).await
}
