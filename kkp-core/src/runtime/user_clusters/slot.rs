//! Runs one user cluster's machine controller, and replaces it when its settings change.

use futures::FutureExt;
use tokio::sync::watch;
use tracing::Instrument;

use crate::runtime::MachineController;

/// The work of a slot ends when the sender is dropped. A controller starts only once the one before it has stopped.
pub(super) fn open(
    cluster: &str,
    first: MachineController,
) -> (watch::Sender<MachineController>, impl Future<Output = ()> + use<>) {
    let (sender, mut wanted) = watch::channel(first);
    let work = async move {
        while wanted.has_changed().is_ok() {
            let controller = wanted.borrow_and_update().clone();
            let mut replaced = wanted.clone();
            if let Err(error) = Box::pin(controller.run(replaced.changed().map(drop))).await {
                tracing::error!("{error:#}");
                let _ = wanted.changed().await;
            }
        }
    };
    (sender, work.instrument(tracing::error_span!(parent: None, "user_cluster", cluster)))
}
