//! What all actors of one run share: the dice, the clocks, the Engine and the history.

use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use kkp_testkit::__private::InProcessEngine;
use tokio::time::Instant;

use crate::ledger::Ledger;

const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

#[derive(Clone)]
pub(crate) struct Stage(Arc<Mutex<State>>);

pub(crate) struct State {
    pub(crate) dice: Rng,
    /// How many steps in a hundred meet a fault.
    pub(crate) fault_rate: u32,
    pub(crate) engine: InProcessEngine,
    pub(crate) ledger: Ledger,
    /// Every address that the provider has been given.
    pub(crate) reserved: BTreeSet<String>,
    /// Saves, and requests to the Engine that ask for a change.
    pub(crate) writes: usize,
    pub(crate) clock_error: SignedDuration,
    pub(crate) violation: Option<String>,
    /// It is kept only on request, since writing it takes longer than the run.
    pub(crate) history: Option<Vec<String>>,
    started: Instant,
}

impl Stage {
    pub(crate) fn new(seed: u64, keeps_history: bool) -> Self {
        let mut dice = Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(State {
            fault_rate: dice.choice([3, 8, 15, 30]).unwrap(),
            dice,
            engine: InProcessEngine::default(),
            ledger: Ledger::default(),
            reserved: BTreeSet::new(),
            writes: 0,
            clock_error: SignedDuration::ZERO,
            violation: None,
            history: keeps_history.then(Vec::new),
            started: Instant::now(),
        })))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(crate) fn tell(&self, line: Arguments) {
        self.state().tell(line);
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.state().violation.is_some()
    }

    pub(crate) async fn pause_up_to(&self, longest: Duration) {
        let pause = self.state().up_to(longest);
        tokio::time::sleep(pause).await;
    }
}

impl State {
    pub(crate) fn wall_clock(&self) -> Timestamp {
        EPOCH + self.started.elapsed() + self.clock_error
    }

    pub(crate) fn is_unlucky(&mut self) -> bool {
        self.dice.u32(..100) < self.fault_rate
    }

    /// One of the faults, or none.
    pub(crate) fn roll<T: Copy>(&mut self, faults: &[T]) -> Option<T> {
        self.is_unlucky().then(|| *self.dice.choice(faults).unwrap())
    }

    /// Short times are common, and so are those near the limit.
    pub(crate) fn up_to(&mut self, longest: Duration) -> Duration {
        let scale = self.dice.choice([0.01, 0.1, 1.0]).unwrap();
        longest.mul_f64(scale * self.dice.f64()) + Duration::from_millis(1)
    }

    pub(crate) fn tell(&mut self, line: Arguments) {
        let seconds = self.started.elapsed().as_secs();
        if let Some(history) = self.history.as_mut().filter(|_| self.violation.is_none()) {
            // Identifiers are counters, padded with zeros.
            let line = line.to_string().replace(&"0".repeat(28), "#");
            history.push(format!("{}:{:02}:{:02} {line}", seconds / 3600, seconds / 60 % 60, seconds % 60));
        }
    }

    /// The first violation ends the run.
    pub(crate) fn require(&mut self, verdict: Result<(), String>) {
        if let Err(violation) = verdict {
            self.tell(format_args!("VIOLATION: {violation}"));
            self.violation.get_or_insert(violation);
        }
    }
}
