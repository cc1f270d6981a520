//! The objects that the SDK shares with the Go programs. Nothing here does I/O.

pub(crate) mod carried;
pub mod cluster;
pub mod finalizers;
pub(crate) mod machine;
pub mod seed;
