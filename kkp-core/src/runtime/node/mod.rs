//! A Machine's Node: finding it, marking it, draining it and deleting it.

pub(super) mod delete;
pub(super) mod drain;
mod eviction;
pub(super) mod linker;
pub(super) mod marks;
pub(super) mod matching;
pub(super) mod options;
pub(super) mod seen;
