//! Where a program plugs its own steps into the life of a Machine.

use async_trait::async_trait;

use crate::error::Result;
use crate::model::machine::Machine;
use crate::provider::machine::{MachineContext, UserData};
use crate::provider::progress::Progress;

/// Supplies what a Machine's VM runs at first boot. A fixed [`UserData`] is such a source.
#[async_trait]
pub trait UserDataSource: Send + Sync {
    /// The user data for this Machine. It is asked for just before each attempt to create the VM.
    async fn user_data(&self, context: &MachineContext, machine: &Machine) -> Result<UserData>;
}

#[async_trait]
impl UserDataSource for UserData {
    async fn user_data(&self, _context: &MachineContext, _machine: &Machine) -> Result<UserData> {
        Ok(self.clone())
    }
}

/// Can hold a Machine's deletion, for instance until its Node is drained.
#[async_trait]
pub trait DeletionHook: Send + Sync {
    /// Runs before every clean-up pass. While it waits or fails, the VM is left alone.
    async fn before_delete(&self, context: &MachineContext, machine: &Machine) -> Result<Progress>;
}
