//! The machine controller, for the operator's own cluster or for each user cluster of the seed.

use std::sync::Arc;

use anyhow::Context;
use kkp_anexia::{AnexiaMachineProvider, EngineConfig, UserData};
use kkp_core::machine::UserCluster;
use kkp_core::runtime::{
    ControllerOptions, MachineController, NodeOptions, OsmUserData, Shutdown, UserClusterController,
};
use kkp_credentials::config_var::ConfigVarResolver;
use kkp_kubevirt::KubevirtProvider;
use kube::Client;

use crate::args::Args;

pub(crate) enum Machines {
    Here(MachineController),
    InUserClusters(UserClusterController),
}

impl Machines {
    pub(crate) fn new(
        client: &Client,
        args: &Args,
        kubevirt: Arc<KubevirtProvider>,
        options: ControllerOptions,
    ) -> anyhow::Result<Self> {
        let user_data = user_data(args)?;
        let engine = args
            .anexia_url
            .clone()
            .map_or_else(EngineConfig::new, |url| EngineConfig::new().with_base_url(url));
        let resolver = ConfigVarResolver::from_env(client.clone());
        let anexia =
            AnexiaMachineProvider::new(resolver.clone(), engine)?.with_adoption_grace(args.adoption_grace);
        if !args.user_clusters {
            let mut here = controller(client, args, user_data).with_provider(anexia);
            if let Some(namespace) = &args.kubevirt_namespace {
                here = here.with_provider(kubevirt.machines(resolver, namespace));
            }
            return Ok(Self::Here(here.with_options(options)));
        }
        let own_args = args.clone();
        let for_tenant = move |tenant: &UserCluster| {
            let machines = controller(tenant.client(), &own_args, user_data.clone());
            Ok(match kubevirt.machines_of(tenant)? {
                Some(kubevirt) => machines.with_provider(kubevirt),
                None => machines,
            }
            .with_provider(anexia.for_user_cluster(tenant)))
        };
        let all = UserClusterController::new(client.clone(), &args.namespace, &args.seed, for_tenant);
        Ok(Self::InUserClusters(all.with_options(options)))
    }

    pub(crate) async fn run(&self, stop: Shutdown) -> kkp_core::Result<()> {
        match self {
            Self::Here(controller) => Box::pin(controller.run(stop)).await,
            Self::InUserClusters(controller) => Box::pin(controller.run(stop)).await,
        }
    }
}

/// `None` leaves it to operating-system-manager.
fn user_data(args: &Args) -> anyhow::Result<Option<UserData>> {
    if let Some(file) = &args.user_data {
        let bytes =
            std::fs::read(file).with_context(|| format!("cannot read --user-data {}", file.display()))?;
        return Ok(Some(UserData::new(bytes)));
    }
    if args.manages_nodes() {
        return Ok(None);
    }
    tracing::warn!("without --user-data or --manage-nodes, new VMs boot but join no cluster");
    Ok(Some(UserData::default()))
}

fn controller(client: &Client, args: &Args, user_data: Option<UserData>) -> MachineController {
    let name = &args.machine_controller_name;
    let controller = match user_data {
        Some(fixed) => MachineController::new(client.clone(), name, fixed),
        None => MachineController::new(client.clone(), name, OsmUserData::new(client.clone())),
    };
    let controller = controller.with_poll_interval(args.poll_interval);
    if args.manages_nodes() { controller.with_nodes(NodeOptions::new()) } else { controller }
}
