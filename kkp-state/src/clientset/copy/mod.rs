//! Copies a cluster between stores: take a snapshot, then transfer it.

mod snapshot;
mod transfer;

pub use transfer::CopyOptions;
