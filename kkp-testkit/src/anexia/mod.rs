//! A stateful imitation of the Anexia Engine.

mod catalog;
mod routes;
pub(crate) mod simulator;
pub(crate) mod world;
