//! Prints a kubeconfig for a service account.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use kkp_kubevirt::secrecy::ExposeSecret;
use kkp_kubevirt::{InfraClient, KubeconfigLoader, TokenLifetime};

/// Prints a kubeconfig for a service account of the cluster that KUBECONFIG names.
#[derive(Parser)]
struct Args {
    /// The account's namespace
    #[arg(long)]
    namespace: String,
    /// The account, which must exist
    #[arg(long)]
    service_account: String,
    /// How long the token lasts, such as 1h (at least 10m). Without it, a token Secret is used or made
    #[arg(long, value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    kkp_examples::run(async move {
        let cluster = InfraClient::new(KubeconfigLoader::trusted().load_from_env()?).await?;
        let lifetime = args.ttl.map_or(TokenLifetime::Permanent, TokenLifetime::Expiring);
        let kubeconfig = cluster.token_kubeconfig(&args.namespace, &args.service_account, lifetime).await?;
        if let Some(time) = &kubeconfig.expires_at {
            eprintln!("the token expires at {}", time.0);
        }
        print!("{}", kubeconfig.yaml.expose_secret());
        Ok(())
    })
}
