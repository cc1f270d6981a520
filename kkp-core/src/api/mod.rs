//! Reading and writing objects on an API server.

pub(crate) mod conflict;
pub mod ensure;
pub(crate) mod field_change;
pub(crate) mod patch;
pub(crate) mod report;
pub(crate) mod request;
pub(crate) mod updater;
pub(crate) mod watch;
