//! The objects that should exist. Nothing here does I/O.

pub(crate) mod build;
pub(crate) mod objects;
pub(crate) mod placement;
pub(crate) mod policies;
pub mod resources;
