//! What a pass did to each object, or what a plan would do.

use std::fmt;
use std::ops::Deref;

use serde::Serialize;

use super::field_change::FieldChange;

/// What happened to an object, or in a plan what would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", content = "reason", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It was missing.
    Created,
    /// It differed.
    Updated,
    /// It was right.
    Unchanged,
    /// It was no longer wanted.
    Deleted,
    /// It differs and is left so, because it is only ever created.
    Drifted,
    /// It was passed over, for this reason.
    Skipped(String),
}

/// One line of a [`Report`]. With `{:#}` it also prints its fields, one to a line.
///
/// Two are equal if the same happened to the same object, whatever their fields.
#[derive(Clone, Debug, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The object's kind.
    pub kind: String,
    /// Its namespace, if it has one.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// What happened to it.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The fields that differ, in an object that is created, updated or has drifted.
    pub fields: Vec<FieldChange>,
}

impl PartialEq for Change {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.namespace == other.namespace
            && self.name == other.name
            && self.outcome == other.outcome
    }
}

impl Change {
    /// A line about one object.
    pub fn new(
        kind: impl Into<String>,
        namespace: Option<&str>,
        name: impl Into<String>,
        outcome: Outcome,
    ) -> Self {
        Self {
            kind: kind.into(),
            namespace: namespace.map(String::from),
            name: name.into(),
            outcome,
            fields: Vec::new(),
        }
    }

    /// Whether the object was created, updated or deleted.
    pub fn is_write(&self) -> bool {
        matches!(self.outcome, Outcome::Created | Outcome::Updated | Outcome::Deleted)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.outcome {
            Outcome::Created => "created",
            Outcome::Updated => "updated",
            Outcome::Unchanged => "unchanged",
            Outcome::Deleted => "deleted",
            Outcome::Drifted => "drifted",
            Outcome::Skipped(_) => "skipped",
        };
        write!(f, "{word:9} {} ", self.kind)?;
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)?;
        if let Outcome::Skipped(reason) = &self.outcome {
            write!(f, " ({reason})")?;
        }
        if f.alternate() {
            self.fields.iter().try_for_each(|field| write!(f, "\n    {field}"))?;
        }
        Ok(())
    }
}

/// Something that needs attention, but has not failed the pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// One word for events and metrics, such as `Drifted`.
    pub reason: &'static str,
    /// What is wrong and what to do, for people.
    pub message: String,
    /// The field that it is about, if it is about one. The message names it too.
    pub path: Option<String>,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Warning {
    /// A warning with this reason and message.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), path: None }
    }
}

/// What a pass did, or a plan would do. It prints one line per object, and with `{:#}` the fields that differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report(Vec<Change>);

impl Report {
    /// An empty report.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a line.
    pub fn push(&mut self, change: Change) {
        self.0.push(change);
    }

    /// The lines about objects that were created, updated or deleted.
    pub fn writes(&self) -> impl Iterator<Item = &Change> {
        self.iter().filter(|change| change.is_write())
    }

    /// What happened to the object of this kind and name.
    pub fn outcome(&self, kind: &str, name: &str) -> Option<&Outcome> {
        self.iter().find(|change| change.kind == kind && change.name == name).map(|change| &change.outcome)
    }
}

impl Deref for Report {
    type Target = [Change];

    fn deref(&self) -> &[Change] {
        &self.0
    }
}

impl Extend<Change> for Report {
    fn extend<I: IntoIterator<Item = Change>>(&mut self, changes: I) {
        self.0.extend(changes);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for change in self {
            change.fmt(f)?;
            writeln!(f)?;
        }
        Ok(())
    }
}

impl FromIterator<Change> for Report {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        Self(changes.into_iter().collect())
    }
}

impl IntoIterator for Report {
    type Item = Change;
    type IntoIter = std::vec::IntoIter<Change>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Report {
    type Item = &'a Change;
    type IntoIter = std::slice::Iter<'a, Change>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
