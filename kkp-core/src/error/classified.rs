//! The one error type, sorted by what the caller does next.

use std::fmt;
use std::time::Duration;

use super::terminal_reason::TerminalReason;
use super::violation::Violation;

/// The result of a call into any `kkp` crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is malformed, incomplete or refused.
    Invalid,
    /// The credentials are wrong, or lack a permission.
    Denied,
    /// Something that was named does not exist.
    NotFound,
    /// Something that was to be created exists.
    AlreadyExists,
    /// The object changed since it was read.
    Conflict,
    /// A server is unreachable, slow, overloaded or not ready.
    Unavailable,
    /// This build or back end cannot do it.
    Unsupported,
    /// The other side accepted the work and then failed at it, or ran out of a resource.
    Failed,
}

/// What the caller should do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Repeating the call is of no use until somebody changes something.
    FixInput,
    /// Repeat the call later.
    Retry {
        /// How long the server asked to be left alone, if it did.
        after: Option<Duration>,
    },
    /// Read the object again and decide afresh.
    Reread,
}

/// A classified failure. Neither its text nor its sources hold a secret.
///
/// `{}` prints the message, and `{:#}` adds the chain of sources.
///
/// ```
/// use kkp_core::{Error, ErrorKind, Recovery};
///
/// let error = Error::from_http_status(409, "it has changed").with_context("cannot save Cluster demo");
/// assert_eq!(error.kind(), ErrorKind::Conflict);
/// assert_eq!(error.recovery(), Recovery::Reread);
/// assert_eq!(error.to_string(), "cannot save Cluster demo: it has changed");
/// ```
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    retry_after: Option<Duration>,
    /// Whether it is a conflict that no fresh read would end.
    is_lasting: bool,
    http_status: Option<u16>,
    status_reason: Option<String>,
    terminal_reason: Option<TerminalReason>,
    violations: Vec<Violation>,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error whose message should name the action, the object and the way out.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Inner {
            kind,
            message,
            retry_after: None,
            is_lasting: false,
            http_status: None,
            status_reason: None,
            terminal_reason: None,
            violations: Vec::new(),
            source: None,
        }))
    }

    /// An [`ErrorKind::Invalid`] error.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error classified by the HTTP status of a reply.
    pub fn from_http_status(status: u16, message: impl Into<String>) -> Self {
        let kind = match status {
            401 | 403 => ErrorKind::Denied,
            404 => ErrorKind::NotFound,
            409 | 410 | 412 => ErrorKind::Conflict,
            405 | 501 => ErrorKind::Unsupported,
            408 | 425 | 429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Invalid,
        };
        let mut error = Self::new(kind, message);
        error.0.http_status = Some(status);
        error
    }

    /// Succeeds if there are no violations, and otherwise reports them all as faults of `subject`.
    pub fn check(subject: impl fmt::Display, violations: Vec<Violation>) -> Result<()> {
        if violations.is_empty() {
            return Ok(());
        }
        let list: Vec<_> = violations.iter().map(Violation::to_string).collect();
        let mut error = Self::invalid(format!("{subject} is invalid: {}", list.join("; ")));
        error.0.violations = violations;
        Err(error)
    }

    /// Classifies it differently.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Attaches the cause, which must hold no secret.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Says when a retry makes sense.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(super) fn with_status_reason(mut self, reason: Option<&str>) -> Self {
        self.0.status_reason = reason.map(String::from);
        self
    }

    pub(super) fn message_mut(&mut self) -> &mut String {
        &mut self.0.message
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Marks the error as one that a machine controller writes to the Machine's status.
    #[must_use]
    pub fn with_terminal_reason(mut self, reason: TerminalReason) -> Self {
        self.0.terminal_reason = Some(reason);
        self
    }

    /// machine-controller's reason, if a machine provider gave up on the operation.
    pub fn terminal_reason(&self) -> Option<TerminalReason> {
        self.0.terminal_reason
    }

    /// What to do next.
    pub fn recovery(&self) -> Recovery {
        match self.0.kind {
            ErrorKind::Unavailable => Recovery::Retry { after: self.0.retry_after },
            ErrorKind::Conflict | ErrorKind::AlreadyExists if !self.0.is_lasting => Recovery::Reread,
            _ => Recovery::FixInput,
        }
    }

    /// The status of the reply that caused it, if one did.
    pub fn http_status(&self) -> Option<u16> {
        self.0.http_status
    }

    /// The `reason` in the API server's `Status`, such as `Forbidden` or `TooManyRequests`, if it gave one.
    pub fn status_reason(&self) -> Option<&str> {
        self.0.status_reason.as_deref()
    }

    /// Every fault that a validation found.
    pub fn violations(&self) -> &[Violation] {
        &self.0.violations
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if f.alternate() {
            for cause in std::iter::successors(std::error::Error::source(self), |cause| cause.source()) {
                write!(f, ": {cause}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// The refusal to build anything for an object that is being deleted. Reading it again would not help.
pub fn being_deleted(subject: impl fmt::Display) -> Error {
    let mut error = Error::new(ErrorKind::Conflict, format!("{subject} is being deleted: clean it up"));
    error.0.is_lasting = true;
    error
}

/// Turns [`ErrorKind::NotFound`] into `None`.
pub fn found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_http_status_decides_the_kind_and_the_recovery() {
        let retry = Recovery::Retry { after: None };
        for (status, kind, recovery) in [
            (400, ErrorKind::Invalid, Recovery::FixInput),
            (403, ErrorKind::Denied, Recovery::FixInput),
            (404, ErrorKind::NotFound, Recovery::FixInput),
            (409, ErrorKind::Conflict, Recovery::Reread),
            (429, ErrorKind::Unavailable, retry),
            (501, ErrorKind::Unsupported, Recovery::FixInput),
            (503, ErrorKind::Unavailable, retry),
        ] {
            let error = Error::from_http_status(status, "");
            assert_eq!((error.kind(), error.recovery()), (kind, recovery), "{status}");
        }
    }
}
