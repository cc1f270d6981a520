//! The IDs of an object's latest writes, kept in its metadata.
//!
//! A client may repeat a write whose reply was lost, and then report a conflict with its own first attempt.
//! Content cannot tell that from another writer's equal change, but an ID can. Several are kept, so that it
//! still can after others have written.

use std::fmt;

use kkp_core::Result;

use crate::random::random;

/// As many as fit into the name of a field manager.
const KEPT: usize = 12;

/// Newest first, joined by dots.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecentWrites(String);

impl RecentWrites {
    pub(crate) fn parse(text: &str) -> Self {
        Self(text.into())
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.split('.').filter(|id| id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    /// These, after one more write.
    pub(crate) fn with_new_write(&self) -> Result<Self> {
        let id = format!("{:08x}", random()? >> 32);
        Ok(Self([id.as_str()].into_iter().chain(self.ids()).take(KEPT).collect::<Vec<_>>().join(".")))
    }

    /// How many writes came after the newest of `sent`, if that one is among these.
    pub(crate) fn writes_since(&self, sent: &Self) -> Option<usize> {
        let own = sent.ids().next()?;
        self.ids().position(|id| id == own)
    }
}

impl fmt::Display for RecentWrites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_known_until_twelve_others_have_followed() {
        let before = RecentWrites::parse("0123456789abcdef");
        let own = before.with_new_write().unwrap();
        assert_eq!(before.with_new_write().unwrap().writes_since(&own), None);
        let mut stored = own.clone();
        for later in 0..KEPT {
            assert_eq!(stored.writes_since(&own), Some(later));
            stored = stored.with_new_write().unwrap();
        }
        assert_eq!(stored.writes_since(&own), None);
    }
}
