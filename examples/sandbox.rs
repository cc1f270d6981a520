//! A throw-away control plane to try the other examples on.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Parser;
use kkp_testkit::{ControlPlane, Crds};

/// Starts a control plane with all CRDs and the namespace kubermatic, and runs a command with KUBECONFIG set to it.
#[derive(Parser)]
struct Args {
    /// The command and its arguments. The servers end when it does
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, default_value = "bash")]
    command: Vec<String>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    kkp_examples::run(async move {
        let (plane, kubeconfig) = (ControlPlane::start().await?, tempfile::NamedTempFile::new()?);
        plane.install(&[Crds::Kkp, Crds::Kubevirt, Crds::Machine, Crds::Kops]).await?;
        plane.create_namespace("kubermatic").await?;
        std::fs::write(&kubeconfig, plane.access().kubeconfig())?;
        let (program, arguments) = args.command.split_first().context("no command")?;
        let status = tokio::process::Command::new(program)
            .args(arguments)
            .env("KUBECONFIG", kubeconfig.path())
            .status()
            .await;
        let status = status.with_context(|| format!("cannot run {program}"))?;
        ensure!(status.success(), "{program} ended with {status}");
        Ok(())
    })
}
