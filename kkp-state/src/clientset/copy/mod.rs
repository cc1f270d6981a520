//! Copies a cluster between stores: take a snapshot, compare it with the other store, and transfer it.

mod compare;
mod contents;
mod snapshot;
mod transfer;

pub use transfer::CopyOptions;
