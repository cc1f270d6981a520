//! Reading, defaulting and validating a Cluster and its datacenter. Nothing here does I/O.

pub(crate) mod defaulting;
pub(crate) mod quantity;
pub(crate) mod read;
pub(crate) mod validation;
