//! Where Secrets and ConfigMaps come from, and which of them a Cluster may refer to.

pub(crate) mod announcements;
#[cfg(feature = "runtime")]
pub(crate) mod cached;
pub(crate) mod data;
pub(crate) mod fallback;
pub(crate) mod memory;
pub(crate) mod namespaces;
pub(crate) mod secret_source;
