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

    /// What a controller calls. Implement it too if the user data may not be there yet, which is no error.
    async fn user_data_or_wait(
        &self,
        context: &MachineContext,
        machine: &Machine,
    ) -> Result<Progress<UserData>> {
        self.user_data(context, machine).await.map(Progress::Done)
    }
}

#[async_trait]
impl UserDataSource for UserData {
    async fn user_data(&self, _context: &MachineContext, _machine: &Machine) -> Result<UserData> {
        Ok(self.clone())
    }
}

/// Can hold a Machine's deletion, for instance until its data is copied away.
#[async_trait]
pub trait DeletionHook: Send + Sync {
    /// Runs before every clean-up pass, after any drain. While it waits or fails, the VM is left alone.
    async fn before_delete(&self, context: &MachineContext, machine: &Machine) -> Result<Progress>;
}
