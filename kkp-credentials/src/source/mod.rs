//! Where Secrets and ConfigMaps come from, and which of them a Cluster may refer to.

#[cfg(feature = "runtime")]
pub(crate) mod cached;
pub(crate) mod data;
pub(crate) mod memory;
pub(crate) mod namespaces;
pub(crate) mod secret_source;
