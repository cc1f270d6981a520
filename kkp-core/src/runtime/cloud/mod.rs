//! The controller that drives cloud providers.

mod controller;
mod reconciler;
mod schedule;
mod status;

pub use controller::CloudController;
