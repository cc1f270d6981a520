//! Plans, builds or removes the KubeVirt infrastructure of one Cluster.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, ValueEnum};
use kkp_examples::done;
use kkp_kubevirt::kkp_credentials::{CredentialNamespaces, CredentialResolver};
use kkp_kubevirt::{CloudContext, CloudProvider, Cluster, Error, KubeconfigLoader, KubevirtProvider, Seed};
use kube::Api;

/// Plans, builds or removes the KubeVirt infrastructure of a Cluster in the seed that KUBECONFIG names.
#[derive(Parser)]
struct Args {
    action: Action,
    /// The Cluster's name
    cluster: String,
    /// The namespace of the Seed and of credential Secrets
    #[arg(long, default_value = "kubermatic")]
    namespace: String,
    /// The Seed's name
    #[arg(long, default_value = "seed")]
    seed: String,
}

#[derive(Clone, ValueEnum)]
enum Action {
    /// Shows what reconcile would do, and writes nothing
    Plan,
    /// Builds or repairs the infra namespace and the CSI Secret
    Reconcile,
    /// Deletes both, and drops the finalizer
    Cleanup,
}

fn main() -> ExitCode {
    let args = Args::parse();
    kkp_examples::run(async move {
        let client = KubeconfigLoader::trusted().load_from_env()?.client().await?;
        let cluster: Cluster = get(Api::all(client.clone()), "Cluster", &args.cluster).await?;
        let seed: Seed = get(Api::namespaced(client.clone(), &args.namespace), "Seed", &args.seed).await?;
        cluster.check_types()?;

        let namespaces = CredentialNamespaces::default().allow(&args.namespace);
        let provider =
            KubevirtProvider::new(CredentialResolver::new(client.clone()).with_namespaces(namespaces));
        let context = CloudContext::new(client, seed.datacenter(&cluster.spec.cloud.dc)?.clone());
        let report = match args.action {
            Action::Plan => done(provider.plan(&context, &cluster).await?)?,
            Action::Reconcile => {
                let reconciled = done(provider.reconcile(&context, &cluster).await?)?;
                for warning in &reconciled.warnings {
                    eprintln!("warning: {}", warning.message);
                }
                reconciled.report
            }
            Action::Cleanup => done(provider.clean_up(&context, &cluster).await?)?.report,
        };
        let writes = report.writes().count();
        match args.action {
            Action::Plan => println!("{report:#}changes planned: {writes}"),
            _ => println!("{report}changes made: {writes}"),
        }
        Ok(())
    })
}

async fn get<K: Clone + std::fmt::Debug + serde::de::DeserializeOwned>(
    api: Api<K>,
    kind: &str,
    name: &str,
) -> anyhow::Result<K> {
    let reply = tokio::time::timeout(Duration::from_secs(30), api.get(name)).await;
    // The SDK's error keeps out whatever the server quotes of an object.
    let reply = reply.context("no answer within 30s").and_then(|reply| Ok(reply.map_err(Error::from)?));
    reply.with_context(|| format!("cannot read {kind} {name}"))
}
