//! Resolution in memory, and the steps and the controller on a real API server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod config_var;
mod controller;
mod deletion;
mod fixture;
mod own_source;
mod presets;
mod resolve;
mod sources;
mod steps;
mod sweeps;
