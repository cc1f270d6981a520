//! An HTTP proxy that records requests, delays them and fails them.

mod api_server;
mod bodies;
pub(crate) mod fault;
pub(crate) mod requests;
pub(crate) mod server;
mod upstream;
