//! The contract between a machine provider and whatever drives it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use kube::Client;
use secrecy::SecretString;

use super::instance::Instance;
use super::progress::Progress;
use crate::api::updater::{KubeUpdater, MachineUpdater, Updater};
use crate::error::Result;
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

    /// Labels that describe the Machine in metrics, such as its size. By default there are none.
    fn metrics_labels(&self, _machine: &Machine) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    /// Updates the provider's own metrics for these Machines. By default it has none.
    async fn record_metrics(&self, _context: &MachineContext, _machines: &[Machine]) -> Result<()> {
        Ok(())
    }
}

/// What a [`MachineProvider`] is given besides the Machine.
#[derive(Clone)]
pub struct MachineContext {
    updater: Arc<MachineUpdater>,
}

impl MachineContext {
    /// A context for Machines in the cluster of this client.
    pub fn new(client: Client) -> Self {
        Self::detached(Arc::new(KubeUpdater::new(client)))
    }

    /// A context for Machines that are kept elsewhere, such as in a [`MemoryUpdater`](crate::MemoryUpdater).
    pub fn detached(updater: Arc<dyn Updater<Machine>>) -> Self {
        Self { updater }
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
