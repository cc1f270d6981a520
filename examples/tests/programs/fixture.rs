//! Runs the example programs against servers of their own.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;

use kkp_core::Cluster;
use kkp_core::cluster::CloudSpec;
use kkp_testkit::{ControlPlane, Crds, eventually};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

/// An example, with no environment but what the test gives it.
pub(crate) fn example(name: &str) -> Command {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        // Build scripts watch these variables, and would all run again.
        for (key, _) in std::env::vars()
            .filter(|(key, _)| key.starts_with("CARGO_PKG_") || key.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(key);
        }
        let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        cargo
            .args(["build", "--quiet", "--workspace", "--examples"])
            .args(folder.ends_with("release").then_some("--release"));
        assert!(cargo.status().unwrap().success());
        folder.join("examples")
    });
    let mut command = Command::new(BUILT.join(name));
    command.env_clear().kill_on_drop(true);
    command
}

pub(crate) fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// Standard output on success, and standard error on failure.
pub(crate) async fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().await.unwrap();
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

/// A long-running example. Its log is shown if the test fails.
pub(crate) struct Process {
    pub(crate) child: Child,
    log: NamedTempFile,
    _kubeconfig: NamedTempFile,
}

impl Process {
    pub(crate) fn start(name: &str, kubeconfig: &str, args: &str) -> Self {
        Self::start_with(name, kubeconfig, args, &[])
    }

    pub(crate) fn start_with(name: &str, kubeconfig: &str, args: &str, variables: &[(&str, &str)]) -> Self {
        let (kubeconfig, log) = (file(kubeconfig), file(""));
        let mut command = example(name);
        command
            .args(args.split_whitespace())
            .env("KUBECONFIG", kubeconfig.path())
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(log.reopen().unwrap());
        Self { child: command.spawn().unwrap(), log, _kubeconfig: kubeconfig }
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The rest of the first log line that has this text.
    pub(crate) async fn logs(&self, text: &str) -> String {
        eventually(text, async || Some(self.log().split_once(text)?.1.split_once('\n')?.0.to_owned()))
            .await
            .unwrap()
    }

    /// The body, once the status is 200.
    pub(crate) async fn probe(&self, path: &str) -> String {
        let (url, client) = (
            self.logs("serving probes on ").await + path,
            reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        );
        eventually(path, async || {
            client.get(&url).send().await.ok()?.error_for_status().ok()?.text().await.ok()
        })
        .await
        .unwrap()
    }

    pub(crate) async fn terminate(&mut self) {
        Command::new("sh")
            .args(["-c", &format!("kill {}", self.child.id().unwrap())])
            .status()
            .await
            .unwrap();
        assert!(self.child.wait().await.unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// A seed of its own, whose datacenter `dc` is for KubeVirt.
pub(crate) async fn seed() -> ControlPlane {
    let plane = ControlPlane::start().await.unwrap();
    plane.install(&[Crds::Kkp]).await.unwrap();
    plane.create_namespace("kubermatic").await.unwrap();
    let spec = json!({"kubeconfig": {"name": "unused"}, "datacenters": {"dc": {"spec": {"kubevirt": {}}}}});
    let seed = json!({"apiVersion": "kubermatic.k8c.io/v1", "kind": "Seed", "metadata": {"name": "seed", "namespace": "kubermatic"}, "spec": spec});
    plane.apply(&seed.to_string()).await.unwrap();
    plane
}

pub(crate) async fn add_cluster(seed: &ControlPlane, name: &str, provider: &str, block: Value) {
    let mut cluster = Cluster::new(name, "1.34.3", CloudSpec::new("dc", provider, block));
    cluster.labels_mut().insert("project-id".into(), "p".into());
    Api::all(seed.client().unwrap()).create(&PostParams::default(), &cluster).await.unwrap();
}

/// What KKP does for a new Cluster.
pub(crate) async fn give_namespace(seed: &ControlPlane, name: &str) {
    seed.create_namespace(&format!("cluster-{name}")).await.unwrap();
    let status = Patch::Merge(json!({"status": {"namespaceName": format!("cluster-{name}")}}));
    Api::<Cluster>::all(seed.client().unwrap())
        .patch_status(name, &PatchParams::default(), &status)
        .await
        .unwrap();
}

/// A kubeconfig from the `token_kubeconfig` example.
pub(crate) async fn account_kubeconfig(admin: &str, namespace: &str, account: &str) -> String {
    let (admin, mut command) = (file(admin), example("token_kubeconfig"));
    outcome(
        command
            .args(["--namespace", namespace, "--service-account", account, "--ttl", "1h"])
            .env("KUBECONFIG", admin.path()),
    )
    .await
    .unwrap()
}
