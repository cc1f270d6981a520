//! Decides, from how a pass ended, when the next one runs and what is said about it. Nothing here does I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::options::ControllerOptions;
use super::reconciler::{Next, digest};
use crate::error::{Recovery, Result};

/// An unchanged note is published again after this long, since the server drops events in an hour.
const REPEAT_NOTE: Duration = Duration::from_secs(1800);
/// Conflicts are normal, and worth a warning only from this many in a row.
const CONFLICTS_BEFORE_WARNING: u32 = 5;

/// What is said about a pass that did not finish.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Note {
    Waiting(String),
    Failure(String),
}

#[derive(Default)]
pub(super) struct FollowUp {
    pub(super) delay: Option<Duration>,
    pub(super) note: Option<Note>,
    /// Whether the note was published a short while ago.
    pub(super) is_repeat: bool,
}

/// What an object's passes have met since the last one that finished.
#[derive(Default)]
pub(super) struct History {
    failures: u32,
    last_note: Option<(u64, Instant)>,
}

impl History {
    pub(super) fn record(
        &mut self,
        result: &Result<Next>,
        options: &ControllerOptions,
        now: Instant,
    ) -> FollowUp {
        match result {
            Ok(Next::Idle) => self.finished(None),
            Ok(Next::After(delay)) => self.finished(Some(*delay)),
            // Waiting keeps the count, so that work which starts well and fails late backs off too.
            Ok(Next::Waiting { on, check_after }) => {
                self.noted(*check_after, Note::Waiting(format!("waiting for {on}")), now)
            }
            Err(error) => {
                let delay = options.retry_delay(error, self.failures);
                self.failures = self.failures.saturating_add(1);
                if error.recovery() == Recovery::Reread && self.failures < CONFLICTS_BEFORE_WARNING {
                    return FollowUp { delay: Some(delay), ..FollowUp::default() };
                }
                self.noted(delay, Note::Failure(format!("{error:#}")), now)
            }
        }
    }

    fn finished(&mut self, delay: Option<Duration>) -> FollowUp {
        *self = Self::default();
        FollowUp { delay, ..FollowUp::default() }
    }

    fn noted(&mut self, delay: Duration, note: Note, now: Instant) -> FollowUp {
        let is_repeat =
            self.last_note.is_some_and(|(last, at)| last == digest(&note) && now - at < REPEAT_NOTE);
        if !is_repeat {
            self.last_note = Some((digest(&note), now));
        }
        FollowUp { delay: Some(delay), note: Some(note), is_repeat }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{Error, ErrorKind};

    #[test]
    fn a_note_is_published_when_it_is_new_or_old_enough() {
        let failure = |kind, message: &str| Err(Error::new(kind, message));
        let start = Instant::now();
        let mut history = History::default();
        for (minute, result, is_published) in [
            (0, failure(ErrorKind::Conflict, "stale"), false),
            (0, failure(ErrorKind::Denied, "no right"), true),
            (29, failure(ErrorKind::Denied, "no right"), false),
            (30, failure(ErrorKind::Denied, "no right"), true),
            (30, failure(ErrorKind::Conflict, "stale"), true),
            (30, Ok(Next::Idle), false),
            (30, failure(ErrorKind::Conflict, "stale"), false),
        ] {
            let now = start + Duration::from_secs(minute * 60);
            let follow_up = history.record(&result, &ControllerOptions::new(), now);
            assert_eq!(follow_up.note.is_some() && !follow_up.is_repeat, is_published, "{minute} {result:?}");
        }
    }
}
