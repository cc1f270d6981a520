//! A cloud provider of your own. Each `bringyourown` Cluster gets a ConfigMap, until it is deleted.

use std::process::ExitCode;

use clap::Parser;
use k8s_openapi::api::core::v1::ConfigMap;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::runtime::CloudController;
use kkp_core::{
    CloudContext, CloudProvider, Cluster, Error, Progress, Reconciled, Report, Result, async_trait,
    finalizers,
};
use kube::ResourceExt;

const FINALIZER: &str = "example.com/inventory";

struct Inventory(Ensurer);

fn entry(cluster: &Cluster) -> Desired {
    let mut entry = ConfigMap {
        data: Some([("version".into(), cluster.spec.version.clone())].into()),
        ..ConfigMap::default()
    };
    entry.metadata.name = Some(format!("inventory-{}", cluster.name_any()));
    entry.metadata.namespace = Some("kubermatic".into());
    Desired::new(&entry)
}

#[async_trait]
impl CloudProvider for Inventory {
    fn name(&self) -> &'static str {
        "bringyourown"
    }

    async fn validate(&self, _context: &CloudContext, cluster: &Cluster) -> Result<()> {
        if cluster.spec.version.is_empty() { Err(Error::invalid("spec.version is empty")) } else { Ok(()) }
    }

    async fn reconcile(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        // The finalizer comes first, so that a crash cannot leave the ConfigMap behind.
        let cluster = context.updater().update(cluster, |live| finalizers::add(live, FINALIZER)).await?;
        let change = self.0.ensure(&entry(&cluster)).await?.change;
        Ok(Progress::Done(Reconciled::new(cluster, Report::from_iter([change]))))
    }

    async fn clean_up(&self, context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>> {
        let change = self.0.delete(&entry(cluster)).await?;
        let cluster = context.updater().update(cluster, |live| finalizers::remove(live, FINALIZER)).await?;
        Ok(Progress::Done(Reconciled::new(cluster, Report::from_iter([change]))))
    }
}

/// Runs a cloud controller with a small custom provider, for the Seed kubermatic/seed that KUBECONFIG reaches.
#[derive(Parser)]
struct Args {}

fn main() -> ExitCode {
    Args::parse();
    kkp_examples::run(async {
        let client = KubeconfigLoader::trusted().load_from_env()?.client().await?;
        let controller = CloudController::new(client.clone(), "kubermatic", "seed")
            .with_provider(Inventory(Ensurer::new(client)));
        Ok(controller.run(kkp_examples::termination()?).await?)
    })
}
