//! Every controller that a KubeVirt seed needs. This is all of the SDK that the story's clusters see.

use std::sync::Arc;

use kkp_core::machine::UserCluster;
use kkp_core::runtime::{CloudController, MachineController, OsmUserData, Shutdown, UserClusterController};
use kkp_credentials::CredentialsController;
use kkp_kubevirt::KubevirtProvider;

pub(crate) async fn run(
    seed: kube::Client,
    kubevirt: Arc<KubevirtProvider>,
    stop: Shutdown,
) -> kkp_core::Result<()> {
    let credentials = CredentialsController::new(seed.clone());
    let cloud = CloudController::new(seed.clone(), "kubermatic", "seed").with_provider(kubevirt.clone());
    let machines = UserClusterController::new(seed, "kubermatic", "seed", move |tenant: &UserCluster| {
        let client = tenant.client().clone();
        let controller = MachineController::new(client.clone(), "kkp", OsmUserData::new(client));
        Ok(match kubevirt.machines_of(tenant)? {
            Some(provider) => controller.with_provider(provider),
            None => controller, // another cloud's Cluster
        })
    });
    tokio::try_join!(credentials.run(stop.clone()), cloud.run(stop.clone()), machines.run(stop)).map(drop)
}
