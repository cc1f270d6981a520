//! Starts a throw-away control plane, and tells what the SDK does there.

mod anexia;
mod cluster;
mod controllers;
mod machine;
mod state;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use kkp_core::runtime::Shutdown;
use kkp_kubevirt::KubevirtProvider;
use kkp_testkit::{ControlPlane, Crds};

/// Starts its own servers on loopback, downloading them the first time, and walks through every crate.
#[derive(Parser)]
struct Args {}

fn main() -> ExitCode {
    Args::parse();
    kkp_examples::run_logging("off", async {
        println!("Starting etcd, kube-apiserver and kube-controller-manager.");
        let plane = ControlPlane::start().await?;
        plane.install(&[Crds::Kkp, Crds::Kubevirt, Crds::KubevirtVm, Crds::Machine, Crds::Kops]).await?;
        plane.create_namespace("kubermatic").await?;

        let client = plane.client()?;
        let kubevirt =
            Arc::new(KubevirtProvider::new(client.clone()).with_csi_token_overlap(Duration::from_secs(1)));
        let story = async {
            cluster::create(&plane).await?;
            cluster::tamper(&client, &kubevirt).await?;
            machine::walk(&plane).await?;
            cluster::delete(&client).await
        };
        let running =
            controllers::run(client.clone(), kubevirt.clone(), Shutdown::on(std::future::pending()));
        tokio::select! { told = Box::pin(story) => told?, stopped = Box::pin(running) => stopped? }
        anexia::walk(&plane).await?;
        state::walk(&plane).await
    })
}
