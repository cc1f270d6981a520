//! The result of a list, in which one broken entry does not hide the others.

use kkp_core::{Error, ErrorKind, Result};

/// What a list found: the good entries, sorted by name, and beside them those that cannot be read.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Listing<T> {
    /// The good entries.
    pub items: Vec<T>,
    /// The others.
    pub broken: Vec<Broken>,
}

/// An entry that cannot be read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Broken {
    /// The name that it is kept under.
    pub name: String,
    /// Why.
    pub error: Error,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { items: Vec::new(), broken: Vec::new() }
    }
}

impl<T> Listing<T> {
    /// The entries, or the error of the first broken one.
    pub fn into_complete(self) -> Result<Vec<T>> {
        self.broken.into_iter().next().map_or(Ok(self.items), |broken| Err(broken.error))
    }

    /// An outage is no fault of one entry, and fails the list.
    pub(crate) fn push(&mut self, name: String, entry: Result<Option<T>>) -> Result<()> {
        match entry {
            Ok(item) => self.items.extend(item),
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => self.broken.push(Broken { name, error }),
        }
        Ok(())
    }
}
