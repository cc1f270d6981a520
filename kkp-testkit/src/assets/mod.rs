//! Where the server binaries come from.

#[cfg(feature = "download")]
mod download;
mod locate;
pub(crate) mod packages;
