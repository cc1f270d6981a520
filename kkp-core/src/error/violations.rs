//! Collects the faults that a validation finds, to report them all in one error.

use std::fmt;

use super::classified::{Error, Result};
use super::violation::{Violation, ViolationKind};

/// The faults found so far.
#[derive(Debug, Default)]
pub struct Violations(pub Vec<Violation>);

impl Violations {
    /// Records a [`ViolationKind::Invalid`].
    pub fn invalid(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Violation::new(ViolationKind::Invalid, path, message));
    }

    /// Records a [`ViolationKind::Forbidden`].
    pub fn forbidden(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Violation::new(ViolationKind::Forbidden, path, message));
    }

    /// Records a [`ViolationKind::Unsupported`].
    pub fn unsupported(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Violation::new(ViolationKind::Unsupported, path, message));
    }

    /// Records a [`ViolationKind::Duplicate`].
    pub fn duplicate(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Violation::new(ViolationKind::Duplicate, path, message));
    }

    /// Records a [`ViolationKind::Required`].
    pub fn required(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Violation::new(ViolationKind::Required, path, message));
    }

    /// Records a missing field unless `present`, and returns `present`.
    pub fn require(&mut self, path: impl Into<String>, present: bool) -> bool {
        if !present {
            self.required(path, "is required");
        }
        present
    }

    /// Succeeds if there are none, and otherwise reports them as faults of `subject`.
    pub fn finish(self, subject: impl fmt::Display) -> Result<()> {
        Error::check(subject, self.0)
    }
}
