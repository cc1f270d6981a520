//! A Machine in memory, with an Engine of its own.

use std::sync::Arc;
use std::time::Duration;

use kkp_anexia::kkp_credentials::MemorySecrets;
use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
use kkp_anexia::{
    AnexiaMachineProvider, EngineConfig, Instance, Machine, MachineContext, MachineProvider, Result, UserData,
};
use kkp_core::MemoryUpdater;
use kkp_testkit::{AnexiaSimulator as Sim, Request, Rule, Verb};
use serde_json::Value;

pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
pub(crate) const POLL: Duration = Duration::from_millis(25);
/// A key whose private half was discarded.
pub(crate) const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJnMR1Blscn8+qu+tQd75TAEDdI2WONoFz6v51XXXtBs sample";

pub(crate) fn config(engine: &Sim) -> EngineConfig {
    EngineConfig::new()
        .with_base_url(engine.url().clone())
        .with_backoff(Duration::from_millis(1), Duration::from_millis(20))
}

pub(crate) fn provider(engine: &Sim, grace: Duration) -> AnexiaMachineProvider {
    let provider = AnexiaMachineProvider::new(MemorySecrets::new(), config(engine).with_retries(0)).unwrap();
    provider.with_adoption_grace(grace).with_poll_interval(POLL)
}

pub(crate) fn spec() -> AnexiaSpec {
    AnexiaSpec::new(
        Sim::LOCATION,
        TemplateSpec::latest(Sim::TEMPLATE_NAME),
        2,
        4096,
        DiskSpec::new(20),
        NetworkSpec::new(Sim::VLAN),
    )
    .with_token(Sim::TOKEN)
    .with_ssh_public_key(KEY)
}

pub(crate) fn is_provision(request: &Request) -> bool {
    request.verb == Verb::Create && request.path.contains("vm.json")
}

/// One Machine in memory, with an Engine of its own.
pub(crate) struct Lab {
    pub(crate) engine: Sim,
    pub(crate) provider: AnexiaMachineProvider,
    pub(crate) context: MachineContext,
    pub(crate) machine: Machine,
}

impl Lab {
    pub(crate) async fn new(spec: AnexiaSpec) -> Self {
        let (engine, updater) = (Sim::start().await.unwrap(), MemoryUpdater::new());
        let machine = updater.insert(Machine::new("default", "worker", spec.into()));
        Self {
            provider: provider(&engine, PATIENCE),
            engine,
            context: MachineContext::detached(Arc::new(updater)),
            machine,
        }
    }

    pub(crate) fn on_provision(&self, fault: kkp_testkit::Fault) -> kkp_testkit::Trap {
        self.engine.proxy().inject(Rule::new(fault).matching(is_provision))
    }

    pub(crate) fn set_grace(&mut self, grace: Duration) {
        self.provider = provider(&self.engine, grace);
    }

    pub(crate) async fn create(&self) -> Result<Instance> {
        self.provider.create(&self.context, &self.machine, &UserData::new("#cloud-config\n")).await
    }

    pub(crate) async fn run(&self) -> Result<Instance> {
        self.provider
            .create_and_wait(&self.context, &self.machine, &UserData::new("#cloud-config\n"), PATIENCE)
            .await
    }

    pub(crate) async fn get(&self) -> Result<Option<Instance>> {
        self.provider.get(&self.context, &self.machine).await
    }

    pub(crate) async fn delete(&self) -> Result<()> {
        self.provider.clean_up_and_wait(&self.context, &self.machine, PATIENCE).await
    }

    pub(crate) async fn status(&self) -> Value {
        self.context.updater().read(&self.machine).await.unwrap().status.provider_status
    }

    pub(crate) async fn set_status(&self, status: Value) {
        self.context
            .updater()
            .update(&self.machine, |machine| machine.status.provider_status = status.clone())
            .await
            .unwrap();
    }

    pub(crate) fn vm_ids(&self) -> Vec<String> {
        self.engine.vms().into_iter().map(|vm| vm.id).collect()
    }
}
