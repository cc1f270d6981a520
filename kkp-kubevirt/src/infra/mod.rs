//! Clients for infra clusters, and reading and writing through them.

pub(crate) mod action;
pub(crate) mod cache;
pub(crate) mod client;
