//! Work whose memory is measured runs in a process of its own: this program again, in a role.

use std::future::pending;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kkp_anexia::{AnexiaMachineProvider, EngineConfig, UserData};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::machine::UserCluster;
use kkp_core::runtime::{
    CloudController, LeaderElection, MachineController, NodeOptions, Shutdown, UserClusterController,
};
use kkp_credentials::CredentialsController;
use kkp_credentials::config_var::ConfigVarResolver;
use kkp_kubevirt::{KubevirtMachineProvider, KubevirtProvider};
use kkp_state::{Clientset, DeleteOptions, Manifest, Selector, VfsContext};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

pub(crate) const ROLE: &str = "KKP_BENCH_ROLE";

pub(crate) struct Child(tokio::process::Child);

impl Child {
    /// `target` is a store's URL or a kubeconfig.
    pub(crate) fn start(role: &str, target: &str, environment: &[(&str, String)]) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.env_clear().env(ROLE, role).env("TARGET", target).envs(environment.iter().cloned());
        Ok(Self(command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?))
    }

    /// Waits until it prints that it has got there.
    pub(crate) async fn arrival(&mut self) -> Result<String> {
        BufReader::new(self.0.stdout.as_mut().context("no pipe")?)
            .lines()
            .next_line()
            .await?
            .context("the child has ended")
    }

    /// How many files and sockets it has open.
    pub(crate) fn descriptors(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.0.id().context("the child has ended")?))?.count())
    }

    /// The most memory that it has had resident, in MiB.
    pub(crate) fn peak_memory(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    /// The memory that it has resident now, in MiB.
    pub(crate) fn present_memory(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    fn memory(&self, field: &str) -> Result<f64> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.0.id().context("the child has ended")?))?;
        let kib = status
            .split_once(field)
            .and_then(|(_, rest)| rest.split_whitespace().next())
            .context("no such field")?;
        Ok(kib.parse::<f64>()? / 1024.0)
    }
}

pub(crate) async fn play(role: &str) -> Result<()> {
    let target = std::env::var("TARGET")?;
    let client = async || KubeconfigLoader::untrusted().load(&target)?.client().await;
    match role {
        "list" => {
            let clusters = Clientset::open(&target, &VfsContext::from_env())
                .await?
                .list_clusters(&Selector::default())
                .await?
                .into_complete()?;
            println!("{}", clusters.len());
            pending::<()>().await;
        }
        "delete" => {
            let store = Clientset::open(&target, &VfsContext::from_env()).await?;
            store.delete_cluster(&store.plan_delete("c0.example.com", &DeleteOptions::new()).await?).await?;
            println!("deleted");
            pending::<()>().await;
        }
        "parse" => {
            println!("{}", Manifest::from_file(&target, &VfsContext::new()).is_ok());
            pending::<()>().await;
        }
        "credentials" => CredentialsController::new(client().await?).run(pending()).await?,
        "cloud" => {
            let client = client().await?;
            CloudController::new(client.clone(), "kubermatic", "seed")
                .with_provider(KubevirtProvider::new(client))
                .run(pending())
                .await?;
        }
        "machines" => {
            let client = client().await?;
            let engine = EngineConfig::new().with_base_url(std::env::var("ENGINE")?.parse()?);
            let controller = MachineController::new(client.clone(), "", UserData::new("#cloud-config\n"))
                .with_poll_interval(Duration::from_millis(200));
            controller.with_provider(AnexiaMachineProvider::new(client, engine)?).run(pending()).await?;
        }
        "kubevirt-machines" => {
            let client = client().await?;
            let provider =
                KubevirtMachineProvider::new(ConfigVarResolver::from_env(client.clone()), "default");
            let controller = MachineController::new(client, "", UserData::new("#cloud-config\n"));
            controller.with_provider(provider).with_nodes(NodeOptions::new()).run(pending()).await?;
        }
        "user-clusters" => {
            let machines = |tenant: &UserCluster| {
                Ok(MachineController::new(tenant.client().clone(), "", UserData::default()))
            };
            UserClusterController::new(client().await?, "kubermatic", "seed", machines)
                .run(pending())
                .await?;
        }
        "everything" => Box::pin(run_everything(client().await?)).await?,
        "replica" => {
            let lead = |_| {
                println!("leading");
                pending()
            };
            LeaderElection::new(client().await?, "default", "bench").run(pending(), lead).await?;
        }
        _ => bail!("unknown role {role}"),
    }
    Ok(())
}

/// Every controller under one election, with tokens that are rotated each minute.
async fn run_everything(seed: kube::Client) -> Result<()> {
    let kubevirt = KubevirtProvider::new(seed.clone())
        .with_csi_token_max_age(Duration::from_secs(60))
        .with_csi_token_overlap(Duration::from_secs(5));
    let kubevirt = Arc::new(kubevirt);
    let engine = EngineConfig::new().with_base_url(std::env::var("ENGINE")?.parse()?);
    let anexia =
        AnexiaMachineProvider::new(seed.clone(), engine)?.with_adoption_grace(Duration::from_secs(5));

    let credentials = CredentialsController::new(seed.clone());
    let cloud = CloudController::new(seed.clone(), "kubermatic", "seed").with_provider(kubevirt.clone());
    let machines =
        UserClusterController::new(seed.clone(), "kubermatic", "seed", move |tenant: &UserCluster| {
            let controller =
                MachineController::new(tenant.client().clone(), "", UserData::new("#cloud-config\n"))
                    .with_poll_interval(Duration::from_millis(500))
                    .with_provider(anexia.for_user_cluster(tenant));
            Ok(kubevirt.machines_of(tenant)?.into_iter().fold(controller, MachineController::with_provider))
        });
    let lead = async |stop: Shutdown| {
        tokio::try_join!(credentials.run(stop.clone()), cloud.run(stop.clone()), machines.run(stop)).map(drop)
    };
    Ok(Box::pin(LeaderElection::new(seed, "kubermatic", "soak").run(pending(), &lead)).await?)
}
