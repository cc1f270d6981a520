//! Changes a store in two steps: a plan that only reads, then the writes that it lists.

mod apply;
mod difference;
mod from_edits;
mod from_manifest;
mod options;
mod prune;
mod steps;
mod whole_manifest;

pub use apply::{Applied, Failure};
pub use options::PlanOptions;
pub use steps::Plan;
