//! The provider against two real API servers: a seed and an infra cluster.
#![allow(clippy::unwrap_used, clippy::panic)]

mod clean_up;
mod faults;
mod fixture;
mod input;
mod machine_spec;
mod machine_sweeps;
mod machines;
mod places;
mod policies;
mod reconcile;
mod rotation;
mod sweeps;
mod tokens;
mod watches;
