//! The pause before each retry of something that keeps failing.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// A pause that doubles with each failure. It is shortened at random, so that those who failed together
/// do not return together.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    /// The most that chance takes off a pause, in thousandths.
    jitter: u32,
}

impl Backoff {
    /// Pauses from `first` up to `longest`, each shortened by up to a fifth.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, jitter: 200 }
    }

    /// Lets chance take off any part of a pause, so that racing writers fall out of step at once.
    #[must_use]
    pub const fn with_full_jitter(self) -> Self {
        Self { jitter: 1000, ..self }
    }

    /// The longest pause.
    pub const fn longest(&self) -> Duration {
        self.longest
    }

    /// The pause after a failure that had this many before it.
    pub fn delay(&self, earlier_failures: u32) -> Duration {
        self.delay_given(earlier_failures, RandomState::new().hash_one(()))
    }

    /// Like [`delay`](Self::delay), with the caller's random number.
    pub fn delay_given(&self, earlier_failures: u32, random: u64) -> Duration {
        let full = self.first.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(self.longest);
        let thousandths = u32::try_from(random % u64::from(self.jitter)).unwrap_or_default();
        full.saturating_sub(full / 1000 * thousandths)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_are_only_ever_shortened() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
        for (backoff, failures, random, millis) in [
            (backoff, 0, 0, 1000),
            (backoff, 3, 0, 8000),
            (backoff, 4, 0, 10_000),
            (backoff, u32::MAX, 0, 10_000),
            (backoff, 0, 199, 801),
            (backoff, 0, 200, 1000),
            (backoff.with_full_jitter(), 0, 999, 1),
        ] {
            assert_eq!(
                backoff.delay_given(failures, random),
                Duration::from_millis(millis),
                "{failures} {random}"
            );
        }
    }
}
