//! Deletes a cluster's state in two steps: plan, then execute.

mod execute;
mod files;
mod plan;

pub use plan::{DeleteOptions, DeletePlan};
