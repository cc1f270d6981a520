//! Clients for infra clusters, and reading, watching and writing through them.

pub(crate) mod action;
pub(crate) mod client;
pub(crate) mod clients;
pub(crate) mod feed;
pub(crate) mod kinds;
pub(crate) mod users;
pub(crate) mod watches;
