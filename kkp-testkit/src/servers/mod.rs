//! Real servers as child processes, and the loopback listener of those that run in this process.

pub(crate) mod access;
pub(crate) mod authority;
pub(crate) mod control_plane;
pub(crate) mod crds;
mod events;
mod kubectl;
pub(crate) mod listener;
pub(crate) mod minio;
mod process;
