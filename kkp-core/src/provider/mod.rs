//! The traits that a cloud implements, and what their methods take and return.

pub(crate) mod cloud;
mod forward;
pub(crate) mod instance;
pub(crate) mod machine;
pub(crate) mod progress;
pub(crate) mod secret_versions;
pub(crate) mod user_cluster;
pub(crate) mod wakeups;
