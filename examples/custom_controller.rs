//! A controller for a CRD of your own: each `Greeting` gets a ConfigMap with its message.

use std::process::ExitCode;

use k8s_openapi::api::core::v1::ConfigMap;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::runtime::{Controller, LeaderElection, Next, Pass, Reconciler};
use kkp_core::{Error, KubeUpdater, Result, async_trait};
use kube::runtime::watcher::Config;
use kube::{Api, Client, CustomResource, CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced, status = "GreetingStatus")]
struct GreetingSpec {
    recipient: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct GreetingStatus {
    message: String,
}

struct Greeter(Client);

#[async_trait]
impl Reconciler for Greeter {
    type Object = Greeting;

    async fn reconcile(&self, greeting: &Greeting, _pass: &Pass) -> Result<Next> {
        if greeting.spec.recipient.is_empty() {
            // This becomes a Warning event, and is retried with back-off.
            return Err(Error::invalid("spec.recipient is empty"));
        }
        let message = format!("Hello, {}!", greeting.spec.recipient);

        let mut map = ConfigMap::default();
        map.metadata.name.clone_from(&greeting.metadata.name);
        map.metadata.namespace.clone_from(&greeting.metadata.namespace);
        map.metadata.owner_references = Some(Vec::from_iter(greeting.controller_owner_ref(&())));
        map.data = Some([("message".into(), message.clone())].into());
        Ensurer::new(self.0.clone()).ensure(&Desired::new(&map).applied_by("greeter")).await?;

        let status = Some(GreetingStatus { message });
        let updater = KubeUpdater::new(self.0.clone());
        updater.update_status(greeting, |live| live.status.clone_from(&status)).await?;
        Ok(Next::Idle)
    }
}

/// Installs the CRD `greetings.example.com`, and runs its controller until SIGTERM.
#[derive(clap::Parser)]
struct Args;

fn main() -> ExitCode {
    <Args as clap::Parser>::parse();
    kkp_examples::run(async {
        let sigterm = kkp_examples::termination()?;
        let client = KubeconfigLoader::trusted().load_from_env()?.client().await?;
        Ensurer::new(client.clone()).ensure(&Desired::new(&Greeting::crd()).applied_by("greeter")).await?;

        let work = |stop| {
            Controller::new("greeter", Api::all(client.clone()), Greeter(client.clone()))
                .owns(Api::<ConfigMap>::all(client.clone()), Config::default())
                .run(stop)
        };
        let election = LeaderElection::new(client.clone(), client.default_namespace(), "greeter");
        Ok(election.run(sigterm, work).await?)
    })
}
