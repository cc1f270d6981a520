//! The loop that reads, changes and writes until no other writer comes in between.

use crate::backoff::Backoff;
use crate::error::{Error, Recovery};

/// How often a write is tried again after a conflict, and after which pauses.
#[derive(Clone, Copy, Debug)]
pub struct ConflictRetries {
    limit: u32,
    made: u32,
    pauses: Option<Backoff>,
}

impl ConflictRetries {
    /// This many retries, each at once.
    pub const fn at_most(limit: u32) -> Self {
        Self { limit, made: 0, pauses: None }
    }

    /// Pauses before each retry.
    #[must_use]
    pub const fn with_pauses(self, pauses: Backoff) -> Self {
        Self { pauses: Some(pauses), ..self }
    }

    /// Whether there is another round after this error. If so, it has paused for it.
    pub async fn allow(&mut self, error: &Error) -> bool {
        if error.recovery() != Recovery::Reread || self.made == self.limit {
            return false;
        }
        if let Some(pauses) = self.pauses {
            tokio::time::sleep(pauses.delay(self.made)).await;
        }
        self.made += 1;
        true
    }
}

/// Awaits `attempt`, an expression that is evaluated anew for each round, until it ends in anything but a
/// conflict or the [`ConflictRetries`] are used up.
///
/// It is a macro because the compiler cannot prove that the future of a borrowing async closure is `Send`.
#[doc(hidden)]
#[macro_export]
macro_rules! __retry_on_conflict {
    ($retries:expr, $attempt:expr) => {{
        let mut retries: $crate::__private::api::ConflictRetries = $retries;
        loop {
            let outcome: $crate::Result<_> = $attempt.await;
            match outcome {
                Err(error) if retries.allow(&error).await => {}
                outcome => break outcome,
            }
        }
    }};
}
pub(crate) use __retry_on_conflict as retry_on_conflict;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[tokio::test]
    async fn only_conflicts_are_retried_and_only_so_often() {
        for (kind, expected_rounds) in
            [(ErrorKind::Conflict, 3), (ErrorKind::AlreadyExists, 3), (ErrorKind::Unavailable, 1)]
        {
            let mut rounds = 0;
            let outcome = retry_on_conflict!(ConflictRetries::at_most(2), async {
                rounds += 1;
                Err::<(), _>(Error::new(kind, ""))
            });
            assert_eq!((outcome.unwrap_err().kind(), rounds), (kind, expected_rounds));
        }
    }
}
