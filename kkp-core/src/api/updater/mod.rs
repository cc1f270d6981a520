//! Saving changes to objects that other controllers write too.

mod contract;
mod kinds;
mod memory;
mod server;

pub use contract::{ClusterUpdater, MachineUpdater, Updater};
pub use memory::MemoryUpdater;
pub use server::KubeUpdater;
