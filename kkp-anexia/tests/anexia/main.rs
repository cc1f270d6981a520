//! The client and the providers, against the Engine simulator and a real API server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod controller;
mod engine;
mod faults;
mod fixture;
mod leftovers;
mod provider;
mod queues;
mod replies;
mod spec;
