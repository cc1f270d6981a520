//! Waiting as a result.

use std::time::Duration;

/// The outcome of a step that may have to wait for somebody else. Waiting is not an error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the step may only be waiting"]
pub enum Progress<T = ()> {
    /// The step is complete.
    Done(T),
    /// Call again later.
    Waiting {
        /// What is awaited, to complete the sentence "waiting for …".
        on: String,
        /// When another look makes sense.
        check_after: Duration,
    },
}

impl<T> Progress<T> {
    /// A [`Progress::Waiting`].
    pub fn waiting(on: impl Into<String>, check_after: Duration) -> Self {
        Self::Waiting { on: on.into(), check_after }
    }

    /// Whether the step is complete.
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }

    /// The result, if the step is complete.
    pub fn done(self) -> Option<T> {
        match self {
            Self::Done(value) => Some(value),
            Self::Waiting { .. } => None,
        }
    }

    /// Changes the result and keeps a wait as it is.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Progress<U> {
        match self {
            Self::Done(value) => Progress::Done(change(value)),
            Self::Waiting { on, check_after } => Progress::Waiting { on, check_after },
        }
    }
}

/// Unwraps a finished [`Progress`], or returns its wait from the enclosing function.
#[doc(hidden)]
#[macro_export]
macro_rules! __ready {
    ($progress:expr) => {
        match $progress {
            $crate::Progress::Done(value) => value,
            $crate::Progress::Waiting { on, check_after } => {
                return Ok($crate::Progress::Waiting { on, check_after })
            }
        }
    };
}
