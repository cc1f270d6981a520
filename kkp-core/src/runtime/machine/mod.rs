//! The controller that drives machine providers.

mod controller;
mod hooks;
mod just_read;
mod reconciler;

pub use controller::MachineController;
pub use hooks::{DeletionHook, UserDataSource};
