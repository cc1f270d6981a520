//! machine-controller's reasons for an error that a retry will not cure.

use std::fmt;

/// Why a provider gave up on an operation. It displays as machine-controller's `status.errorReason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TerminalReason {
    /// The spec or the credentials are wrong.
    InvalidConfiguration,
    /// The provider has run out of something, such as addresses.
    InsufficientResources,
    /// The VM could not be built.
    CreateError,
    /// The VM or its record could not be updated.
    UpdateError,
    /// The VM could not be deleted.
    DeleteError,
    /// The spec changed in a way that cannot be applied.
    UnsupportedChange,
    /// The VM did not become a Node in time.
    JoinClusterTimeoutError,
}

impl fmt::Display for TerminalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
