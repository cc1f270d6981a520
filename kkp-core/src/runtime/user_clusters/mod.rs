//! One machine controller for each user cluster of a seed.

mod controller;
mod reconciler;
mod slot;

pub use controller::UserClusterController;
