//! A KubeVirt Machine's settings: reading, checking, resolving and writing them.

pub(super) mod check;
pub(super) mod read;
pub(super) mod settings;
pub(super) mod vars;
mod write;
