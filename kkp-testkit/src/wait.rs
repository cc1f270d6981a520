//! Waiting for a condition, with a deadline.

use std::time::Duration;

use crate::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(90);

/// Polls `probe` until it gives a value. Fails after 90 seconds, naming `what` was awaited.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let poll = async {
        let mut pause = Duration::from_millis(5);
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    };
    let outcome = tokio::time::timeout(PATIENCE, poll).await;
    outcome.map_err(|_| Error::new(format!("gave up after {PATIENCE:?} waiting for {what}")))
}
