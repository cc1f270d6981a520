//! The controller that runs the manager's steps for every Cluster.

mod credentials_controller;
mod reconciler;
mod step;
mod users;

pub use credentials_controller::CredentialsController;
