//! The Engine's endpoints, one file for each of its APIs.

mod ipam;
mod provisioning;
mod reply;
pub(super) mod router;
mod vsphere;
