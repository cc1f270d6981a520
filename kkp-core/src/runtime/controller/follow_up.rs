//! Decides, from how a pass ended, when the next one runs and what is said about it. Nothing here does I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::options::ControllerOptions;
use super::reconciler::Next;
use crate::api::report::Warning;
use crate::error::{Error, ErrorKind, Result};
use crate::syntax::digest::digest;

/// An unchanged note is published again after this long, since the server drops events in an hour.
const REPEAT_NOTE: Duration = Duration::from_secs(1800);
/// How many notes of one object are remembered as published.
const MOST_NOTES: usize = 32;
/// Conflicts are normal, and worth a warning only from this many in a row.
const CONFLICTS_BEFORE_WARNING: u32 = 5;

/// What is said about a pass, in the log and in an event.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Note {
    Waiting(String),
    Failure(String),
    /// A failure because a server has too many requests.
    Throttled(String),
    Warning(Warning),
}

impl Note {
    pub(super) fn waiting(on: &str) -> Self {
        Self::Waiting(format!("waiting for {on}"))
    }

    fn of_failure(error: &Error) -> Self {
        let text = format!("{error:#}");
        if error.http_status() == Some(429) { Self::Throttled(text) } else { Self::Failure(text) }
    }
}

pub(super) struct FollowUp {
    pub(super) delay: Option<Duration>,
    pub(super) notes: Vec<Note>,
}

/// How an object's last pass ended.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Standing {
    #[default]
    Fine,
    Waiting,
    Failing,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) standing: Standing,
    /// Since the last pass that finished, or the last change.
    failures: u32,
    /// The digest of each note that was published, and when.
    published: Vec<(u64, Instant)>,
}

impl History {
    pub(super) fn record(
        &mut self,
        result: &Result<Next>,
        warnings: Vec<Warning>,
        options: &ControllerOptions,
    ) -> FollowUp {
        let mut notes: Vec<_> = warnings.into_iter().map(Note::Warning).collect();
        let delay = match result {
            Ok(Next::Idle) => self.finish(&notes, None),
            Ok(Next::After(delay)) => self.finish(&notes, Some(*delay)),
            // Waiting keeps the count, so that work which starts well and fails late backs off too.
            Ok(Next::Waiting { on, check_after }) => {
                self.standing = Standing::Waiting;
                notes.push(Note::waiting(on));
                Some(*check_after)
            }
            Err(error) => {
                let delay = options.retry_delay(error, self.failures);
                self.standing = Standing::Failing;
                self.failures = self.failures.saturating_add(1);
                let is_conflict = matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists);
                if !is_conflict || self.failures >= CONFLICTS_BEFORE_WARNING {
                    notes.push(Note::of_failure(error));
                }
                Some(delay)
            }
        };
        FollowUp { delay, notes }
    }

    /// A note that a finished pass does not have is news when it comes back.
    fn finish(&mut self, notes: &[Note], delay: Option<Duration>) -> Option<Duration> {
        self.standing = Standing::Fine;
        self.failures = 0;
        self.published.retain(|(published, _)| notes.iter().any(|note| digest(note) == *published));
        delay
    }

    /// The object has changed, so what failed may work now.
    pub(super) fn end_backoff(&mut self) {
        self.failures = 0;
    }

    pub(super) fn is_news(&self, note: &Note, now: Instant) -> bool {
        !self.published.iter().any(|(published, at)| *published == digest(note) && now - *at < REPEAT_NOTE)
    }

    pub(super) fn set_published(&mut self, note: &Note, now: Instant) {
        if self.published.len() == MOST_NOTES {
            self.published.remove(0);
        }
        self.published.push((digest(note), now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_published_when_it_is_new_or_old_enough() {
        let failure = |kind, message: &str| Err(Error::new(kind, message));
        let drifted = || vec![Warning::new("Drifted", "a volume")];
        let start = Instant::now();
        let mut history = History::default();
        for (minute, result, warnings, expected) in [
            (0, failure(ErrorKind::Conflict, "stale"), vec![], 0),
            (0, failure(ErrorKind::Denied, "no right"), vec![], 1),
            (29, failure(ErrorKind::Denied, "no right"), vec![], 0),
            (30, failure(ErrorKind::Denied, "no right"), vec![], 1),
            (30, failure(ErrorKind::Conflict, "stale"), vec![], 1),
            (30, Ok(Next::Idle), drifted(), 1),
            (31, Ok(Next::Idle), drifted(), 0),
            (31, failure(ErrorKind::Denied, "no right"), vec![], 1),
        ] {
            let now = start + Duration::from_secs(minute * 60);
            let mut notes = history.record(&result, warnings, &ControllerOptions::new()).notes;
            notes.retain(|note| history.is_news(note, now));
            assert_eq!(notes.len(), expected, "{minute} {result:?}");
            for note in &notes {
                history.set_published(note, now);
            }
        }
    }
}
