//! All three controllers in one process. `rbac-seed.yaml` and `rbac-infra.yaml` grant what it needs.

mod args;
mod machines;
mod probes;
mod webhook;

use std::process::ExitCode;
use std::sync::Arc;

use args::{Args, Controller};
use clap::Parser;
use kkp_anexia::AnexiaCloudProvider;
use kkp_core::admission::ClusterAdmission;
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::runtime::prometheus_client::registry::Registry;
use kkp_core::runtime::{CloudController, ControllerOptions, LeaderElection, Metrics, Readiness, Shutdown};
use kkp_credentials::{CredentialNamespaces, CredentialResolver, CredentialsController};
use kkp_kubevirt::KubevirtProvider;
use machines::Machines;

fn main() -> ExitCode {
    kkp_examples::run(operate(Args::parse()))
}

async fn operate(args: Args) -> anyhow::Result<()> {
    let shutdown = kkp_examples::termination()?;
    let client = KubeconfigLoader::trusted().load_from_env()?.client().await?;
    let mut registry = Registry::default();
    let metrics = Metrics::register(&mut registry);
    let readiness = Readiness::new();
    let options = ControllerOptions::new()
        .with_worker_name(&args.worker_name)
        .with_workers(args.workers.get())
        .with_metrics(metrics.clone())
        .with_readiness(readiness.clone());

    let namespaces = CredentialNamespaces::new(&args.namespace);
    let resolver = CredentialResolver::new(client.clone()).with_namespaces(namespaces.clone());
    let credentials =
        CredentialsController::new(client.clone()).with_namespaces(namespaces).with_options(options.clone());
    let mut kubevirt = KubevirtProvider::new(resolver.clone()).with_csi_token_overlap(args.csi_token_overlap);
    if let Some(max_age) = args.csi_token_max_age {
        kubevirt = kubevirt.with_csi_token_max_age(max_age);
    }
    let kubevirt = Arc::new(kubevirt);
    let anexia = AnexiaCloudProvider::new(resolver);
    if let Some((address, certificates)) = args.webhook_addr.as_ref().zip(args.webhook_certs.as_ref()) {
        let admission = ClusterAdmission::new(client.clone(), &args.namespace, &args.seed)
            .with_provider(kubevirt.clone())
            .with_provider(anexia.clone());
        webhook::serve(probes::listen(address).await?, certificates.clone(), admission)?;
    }
    let cloud = CloudController::new(client.clone(), &args.namespace, &args.seed)
        .with_provider(kubevirt.clone())
        .with_provider(anexia)
        .with_options(options.clone());
    let machine = args
        .runs(Controller::Machine)
        .then(|| Machines::new(&client, &args, kubevirt, options))
        .transpose()?;

    if let Some(address) = &args.metrics_addr {
        probes::serve(address, registry, readiness.clone()).await?;
    }
    let work = async |stop: Shutdown| {
        let credentials = if_any(args.runs(Controller::Credentials).then(|| credentials.run(stop.clone())));
        let cloud = if_any(args.runs(Controller::Cloud).then(|| cloud.run(stop.clone())));
        let machine = if_any(machine.as_ref().map(|controller| controller.run(stop.clone())));
        tokio::try_join!(credentials, cloud, machine).map(drop)
    };
    if args.leader_election {
        let election = LeaderElection::new(client, &args.namespace, args.lease())
            .with_readiness(readiness)
            .with_metrics(metrics);
        Box::pin(election.run(shutdown, &work)).await?;
    } else {
        Box::pin(work(Shutdown::on(shutdown))).await?;
    }
    Ok(())
}

async fn if_any(controller: Option<impl Future<Output = kkp_core::Result<()>>>) -> kkp_core::Result<()> {
    match controller {
        Some(controller) => Box::pin(controller).await,
        None => Ok(()),
    }
}
