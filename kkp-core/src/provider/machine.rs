//! The contract between a machine provider and whatever drives it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use kube::Client;
use secrecy::SecretString;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::instance::Instance;
use super::progress::Progress;
use super::wakeups::WakeHandle;
use crate::api::updater::{KubeUpdater, MachineUpdater, Updater};
use crate::error::{Error, ErrorKind, Result};
use crate::model::machine::Machine;

/// Builds and deletes the VMs of Machines.
///
/// No call blocks until a VM is ready: the caller asks again. Each must be safe to drop at any `await`
/// and to repeat, so save what you are about to do through the context's updater before you do it.
/// Mark errors that a retry will not cure with [`Error::with_terminal_reason`](crate::Error::with_terminal_reason).
#[async_trait]
pub trait MachineProvider: Send + Sync {
    /// The value of `cloudProvider` in the Machines that this provider serves.
    fn name(&self) -> &str;

    /// Fills in defaults, as an admission webhook would. By default there are none.
    async fn default_spec(&self, _context: &MachineContext, _machine: &mut Machine) -> Result<()> {
        Ok(())
    }

    /// Checks the spec, and changes nothing.
    async fn validate(&self, context: &MachineContext, machine: &Machine) -> Result<()>;

    /// The Machine's VM, or `None` if there is none and none is on its way.
    async fn get(&self, context: &MachineContext, machine: &Machine) -> Result<Option<Instance>>;

    /// Orders the VM, unless there is one already.
    async fn create(
        &self,
        context: &MachineContext,
        machine: &Machine,
        user_data: &UserData,
    ) -> Result<Instance>;

    /// Deletes whatever was made for the Machine. It is done only once all of that is gone.
    async fn clean_up(&self, context: &MachineContext, machine: &Machine) -> Result<Progress>;

    /// The configuration for the kubelet's in-tree cloud provider. By default there is none.
    async fn cloud_config(
        &self,
        _context: &MachineContext,
        _machine: &Machine,
    ) -> Result<Option<CloudConfig>> {
        Ok(None)
    }

    /// Re-tags the VM for a Machine that is recreated with a new UID. By default nothing is tagged.
    async fn migrate_uid(&self, _context: &MachineContext, _machine: &Machine, _new_uid: &str) -> Result<()> {
        Ok(())
    }

    /// Labels that describe the Machine in the metric `kkp_machines`, such as its size. By default there are none.
    fn metrics_labels(&self, _machine: &Machine) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    /// Updates the provider's own metrics for these Machines. By default it has none.
    ///
    /// A controller that has metrics or manages Nodes calls it when its Machines change, and every minute.
    async fn record_metrics(&self, _context: &MachineContext, _machines: &[Machine]) -> Result<()> {
        Ok(())
    }

    /// Names what the Machine's next pass may have to queue for, so that a hang there holds up no other Machine.
    /// By default, all of a provider's Machines share one domain.
    async fn failure_domain(&self, _context: &MachineContext, _machine: &Machine) -> String {
        String::new()
    }

    /// Whether a VM that its cloud controller reports as shut down is deleted, to be built anew. By default it is not.
    fn replaces_shut_down_vms(&self) -> bool {
        false
    }

    /// Drops whatever is cached for a Machine that is gone, or no longer the caller's.
    fn forget(&self, _namespace: &str, _machine: &str) {}
}

/// What a [`MachineProvider`] is given besides the Machine.
#[derive(Clone)]
pub struct MachineContext {
    updater: Arc<MachineUpdater>,
    client: Option<Client>,
    wake_handle: Option<WakeHandle>,
    /// Each [`ShutdownHold`] reads it, and a controller that shuts down asks to write.
    pub(crate) shutdown_gate: Arc<RwLock<()>>,
}

/// While it lives, a controller that shuts down does not drop the pass.
#[derive(Debug)]
#[must_use = "the hold ends when it is dropped"]
pub struct ShutdownHold {
    _reader: OwnedRwLockReadGuard<()>,
}

impl MachineContext {
    /// A context for Machines in the cluster of this client.
    pub fn new(client: Client) -> Self {
        Self { client: Some(client.clone()), ..Self::detached(Arc::new(KubeUpdater::new(client))) }
    }

    /// A context for Machines that are kept elsewhere, such as in a [`MemoryUpdater`](crate::MemoryUpdater).
    pub fn detached(updater: Arc<dyn Updater<Machine>>) -> Self {
        Self { updater, client: None, wake_handle: None, shutdown_gate: Arc::default() }
    }

    /// Saves Machines through another updater.
    #[must_use]
    pub fn with_updater(mut self, updater: Arc<dyn Updater<Machine>>) -> Self {
        self.updater = updater;
        self
    }

    /// Lets providers watch their VMs, and ask for passes through this handle.
    #[must_use]
    pub fn with_wake_handle(mut self, handle: WakeHandle) -> Self {
        self.wake_handle = Some(handle);
        self
    }

    /// The way to ask for a later pass, if a controller is listening.
    pub fn wake_handle(&self) -> Option<&WakeHandle> {
        self.wake_handle.as_ref()
    }

    /// Take this before a call whose answer must not be lost, and keep it until that is saved. A controller that shuts
    /// down waits up to 150 seconds for it. Once it has begun to, this fails with `Unavailable`.
    pub fn hold_shutdown(&self) -> Result<ShutdownHold> {
        let reader = self.shutdown_gate.clone().try_read_owned();
        let refusal = |_| Error::new(ErrorKind::Unavailable, "the controller is shutting down");
        Ok(ShutdownHold { _reader: reader.map_err(refusal)? })
    }

    /// The client of the cluster that holds the Machines, unless the context is [`detached`](Self::detached).
    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    /// Reads and saves Machines.
    pub fn updater(&self) -> &MachineUpdater {
        &*self.updater
    }
}

impl fmt::Debug for MachineContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MachineContext").finish_non_exhaustive()
    }
}

/// The configuration of an in-tree cloud provider.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CloudConfig {
    /// The cloud provider's name.
    pub name: String,
    /// The content of its configuration file.
    pub content: SecretString,
}

impl CloudConfig {
    /// A configuration for the named provider.
    pub fn new(name: impl Into<String>, content: impl Into<SecretString>) -> Self {
        Self { name: name.into(), content: content.into() }
    }
}

/// What a VM runs at first boot, byte for byte. It holds a bootstrap token, so `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct UserData(Arc<[u8]>);

impl UserData {
    /// User data of these bytes.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    /// The bytes.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for UserData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UserData({} bytes)", self.0.len())
    }
}
