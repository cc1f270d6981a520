//! Locking that survives a failed test.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data stays usable after a test has panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
