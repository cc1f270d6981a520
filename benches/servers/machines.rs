//! Anexia Machines that are created at once, on the simulated Engine with tasks of 2 s.

use std::time::Duration;

use anyhow::{Result, ensure};
use kkp_anexia::Machine;
use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
use kkp_testkit::{AnexiaSimulator as Engine, ControlPlane, Crds};
use kube::Api;
use kube::api::PostParams;

use crate::child::Child;
use crate::measure::{Samples, for_each};
use crate::nodes::{delete_all, until};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJnMR1Blscn8+qu+tQd75TAEDdI2WONoFz6v51XXXtBs sample";

pub(crate) fn anexia_spec() -> AnexiaSpec {
    let template = TemplateSpec::latest(Engine::TEMPLATE_NAME);
    AnexiaSpec::new(Engine::LOCATION, template, 2, 4096, DiskSpec::new(20), NetworkSpec::new(Engine::VLAN))
        .with_token(Engine::TOKEN)
        .with_ssh_public_key(KEY)
}

pub(crate) async fn run() -> Result<()> {
    let (plane, engine) = (ControlPlane::start().await?, Engine::start().await?);
    plane.install(&[Crds::Machine]).await?;
    engine.set_timing(|timing| timing.task = Duration::from_secs(2));
    let machines = Api::<Machine>::namespaced(plane.client()?, "default");
    let spec = anexia_spec();
    let add = async |number| {
        Ok(machines
            .create(
                &PostParams::default(),
                &Machine::new("default", format!("m{number}"), spec.clone().into()),
            )
            .await
            .map(drop)?)
    };

    let mut alone = None;
    for count in [1, 5, 50] {
        let (child, mut samples) = (
            Child::start("machines", &plane.access().kubeconfig(), &[("ENGINE", engine.url().to_string())])?,
            Samples::default(),
        );
        for _ in 0..5 {
            let build = async {
                for_each(count, &add).await?;
                until(&machines, count, |machine| !machine.status.addresses.is_empty()).await
            };
            samples.time(build).await?;
            ensure!(engine.vms().len() == count);
            delete_all(&machines).await?;
        }
        let ratio = samples.median() / *alone.get_or_insert(samples.median());
        println!(
            "Machines, {count} at once: {ratio:.2}x the time of one. {samples}, {:.1} MiB",
            child.peak_memory()?
        );
    }
    Ok(())
}
