//! The example programs as processes, against real servers.
#![allow(clippy::unwrap_used, clippy::panic)]

mod custom_controller;
mod deploy;
mod fixture;
mod kubevirt;
mod operator;
mod state;
mod user_clusters;
mod webhook;
