//! Turns a source's announcements into wake-ups of the Clusters that use those Secrets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use kkp_core::__private::sync::lock;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{WakeHandle, Wakeup};
use tokio::task::JoinHandle;

use super::secret_source::{SecretChanges, SecretSource};

struct Listener {
    secrets: Vec<CredentialsReference>,
    handle: WakeHandle,
}

/// By the name of the Cluster.
type Listeners = Arc<Mutex<HashMap<String, Listener>>>;

/// It follows the source from the first Cluster that listens, until the last is forgotten.
#[derive(Default)]
pub(crate) struct Announcements {
    listeners: Listeners,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Announcements {
    /// Call it before reading the Secrets, so that no change is missed.
    pub(crate) fn listen(
        &self,
        source: &dyn SecretSource,
        cluster: &str,
        secrets: Vec<CredentialsReference>,
        handle: &WakeHandle,
    ) {
        let mut task = lock(&self.task);
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            let Some(changes) = source.changes() else { return };
            *task = Some(tokio::spawn(pass_on(changes, self.listeners.clone())));
        }
        lock(&self.listeners).insert(cluster.into(), Listener { secrets, handle: handle.clone() });
    }

    pub(crate) fn forget(&self, cluster: &str) {
        let mut task = lock(&self.task);
        let mut listeners = lock(&self.listeners);
        listeners.remove(cluster);
        if let Some(unneeded) = task.take_if(|_| listeners.is_empty()) {
            unneeded.abort();
        }
    }
}

async fn pass_on(mut changes: SecretChanges, listeners: Listeners) {
    while let Some(changed) = changes.next().await {
        let is_changed = |secret: &CredentialsReference| {
            secret.name == changed.name && secret.namespace == changed.namespace
        };
        for (cluster, listener) in lock(&listeners).iter() {
            if listener.secrets.iter().any(is_changed) {
                listener.handle.wake(Wakeup::new(None, cluster));
            }
        }
    }
}

impl Drop for Announcements {
    fn drop(&mut self) {
        if let Some(task) = lock(&self.task).take() {
            task.abort();
        }
    }
}
