//! One fault of one field.

use std::fmt;

/// Which rule a field breaks, in the terms of Kubernetes' own validation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ViolationKind {
    /// It is missing.
    Required,
    /// Its value is malformed.
    Invalid,
    /// It may not be set, or not together with another.
    Forbidden,
    /// Its value is not among the known ones.
    Unsupported,
    /// It repeats another entry.
    Duplicate,
}

/// One fault that validation found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which rule is broken.
    pub kind: ViolationKind,
    /// The field as it stands in the user's document, such as `spec.subnets[0].cidr`.
    pub path: String,
    /// What is wrong with it.
    pub message: String,
}

impl Violation {
    /// A fault of the field at `path`.
    pub fn new(kind: ViolationKind, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, path: path.into(), message: message.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}
