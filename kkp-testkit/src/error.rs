//! The kit's one error: a message for whoever reads the failed test.

use std::fmt;

/// The result of a test-kit call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A server could not be installed, started or reached.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

// Tests `unwrap` these, and a server's log is unreadable when escaped.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) trait Context<T> {
    /// Turns a failure into "cannot `action`: cause".
    fn to(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn to(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {action}: {cause}")))
    }
}
