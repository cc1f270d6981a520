//! A stateful imitation of the Anexia Engine.

mod catalog;
pub(crate) mod in_process;
mod routes;
pub(crate) mod simulator;
pub(crate) mod world;
