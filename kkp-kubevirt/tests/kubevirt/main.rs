//! The provider against two real API servers: a seed and an infra cluster.
#![allow(clippy::unwrap_used, clippy::panic)]

mod clean_up;
mod faults;
mod fixture;
mod input;
mod policies;
mod reconcile;
mod tokens;
