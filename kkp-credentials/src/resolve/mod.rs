//! Turns what a Cluster or a Machine's setting says into the credentials themselves.

pub(crate) mod cluster;
pub mod config_var;
