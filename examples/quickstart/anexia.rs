//! One VM on the simulated Anexia Engine, which builds it but loses its reply.

use std::time::Duration;

use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
use kkp_anexia::{AnexiaMachineProvider, EngineConfig, Machine, MachineContext, UserData};
use kkp_testkit::{AnexiaSimulator as Engine, ControlPlane, Fault, Rule};
use kube::Api;
use kube::api::PostParams;

pub(crate) async fn walk(plane: &ControlPlane) -> anyhow::Result<()> {
    println!("\n== Anexia (simulated): the reply to the provision call gets lost");
    let (client, engine, patience) = (plane.client()?, Engine::start().await?, Duration::from_secs(90));
    engine.proxy().inject(Rule::new(Fault::LoseReply).matching(|request| request.path.contains("vm.json")));
    let template = TemplateSpec::latest(Engine::TEMPLATE_NAME);
    let spec = AnexiaSpec::new(
        Engine::LOCATION,
        template,
        2,
        4096,
        DiskSpec::new(20),
        NetworkSpec::new(Engine::VLAN),
    );
    let machine = Machine::new("default", "worker-1", spec.with_token(Engine::TOKEN).into());
    let machine = Api::namespaced(client.clone(), "default").create(&PostParams::default(), &machine).await?;

    let config = EngineConfig::new().with_base_url(engine.url().clone());
    let provider =
        AnexiaMachineProvider::new(client.clone(), config)?.with_poll_interval(Duration::from_millis(100));
    let context = MachineContext::new(client);
    let vm =
        provider.create_and_wait(&context, &machine, &UserData::new("#cloud-config\n"), patience).await?;
    let addresses: Vec<_> = vm.addresses.iter().map(|entry| entry.address.as_str()).collect();
    println!("adopted {} at {}; VMs in the Engine: {}", vm.name, addresses.join(", "), engine.vms().len());
    provider.clean_up_and_wait(&context, &machine, patience).await?;
    println!("cleaned up; VMs in the Engine: {}", engine.vms().len());
    Ok(())
}
