//! The controller that drives machine providers.

mod build;
mod census;
mod controller;
mod delete;
mod hooks;
mod just_read;
mod memory;
mod osm;
mod pass;
mod reconciler;
mod schedule;
mod settings;
mod with_node;

pub use controller::MachineController;
pub use hooks::{DeletionHook, UserDataSource};
pub use osm::OsmUserData;
