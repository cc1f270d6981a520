//! The steps that keep a Cluster's credentials in Secrets.
//!
//! The *derived Secret*, `credential-<provider>-<cluster>`, takes a Cluster's inline credentials. The
//! *mirror* is a copy of the referenced Secret in the Cluster's own namespace.
//!
//! Before a Secret is overwritten it is read, then its origin is read from the server, and the write
//! carries the Secret's `resourceVersion`. So a stale view never undoes a newer write, ours or KKP's.

pub(crate) mod clean_up;
pub(crate) mod credentials_manager;
pub(crate) mod merge;
mod migrate;
mod mirror;
pub(crate) mod scrub;
mod secrets;
