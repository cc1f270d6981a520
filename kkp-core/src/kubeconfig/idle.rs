//! A cap on idle connections. A loader has one that all its clients share, and each client has its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::task::AbortHandle;

use crate::sync::lock;

/// The tasks that drive idle connections. Past the cap, the one that has been idle longest is ended.
#[derive(Clone, Debug)]
pub(crate) struct IdleConnections {
    cap: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    next_number: u64,
    tasks: BTreeMap<u64, AbortHandle>,
}

/// One connection's place among the idle ones, until it is dropped.
pub(crate) struct Place {
    among: IdleConnections,
    number: u64,
}

impl IdleConnections {
    pub(crate) fn at_most(cap: usize) -> Self {
        Self { cap, state: Arc::default() }
    }

    pub(crate) fn add(&self, task: AbortHandle) -> Place {
        let mut state = lock(&self.state);
        let number = state.next_number;
        state.next_number += 1;
        state.tasks.insert(number, task);
        if state.tasks.len() > self.cap
            && let Some((_, oldest)) = state.tasks.pop_first()
        {
            oldest.abort();
        }
        Place { among: self.clone(), number }
    }
}

impl Place {
    /// Takes the connection back into use, unless it was ended to make room.
    pub(crate) fn leave(&self) -> bool {
        lock(&self.among.state).tasks.remove(&self.number).is_some()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}
