//! Starts a throw-away control plane and walks through every crate.

mod anexia;
mod credentials;
mod kubevirt;
mod state;

use std::process::ExitCode;

use clap::Parser;
use kkp_testkit::{ControlPlane, Crds};

/// Starts its own servers on loopback, downloading them the first time, and walks through every crate.
#[derive(Parser)]
struct Args {}

fn main() -> ExitCode {
    Args::parse();
    kkp_examples::run(async {
        println!("Starting etcd, kube-apiserver and kube-controller-manager.");
        let plane = ControlPlane::start().await?;
        plane.install(&[Crds::Kkp, Crds::Kubevirt, Crds::Machine, Crds::Kops]).await?;
        plane.create_namespace("kubermatic").await?;
        kubevirt::walk(&plane).await?;
        credentials::walk(&plane).await?;
        anexia::walk(&plane).await?;
        state::walk(&plane).await
    })
}
