//! The deadline that every remote call has.

use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

/// How long a request may take, unless the caller says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Gives up on `work` after `timeout`, with an error that advises a retry.
pub async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T> {
    let outcome = tokio::time::timeout(timeout, work).await;
    outcome.map_err(|_| Error::new(ErrorKind::Unavailable, format!("no answer within {timeout:?}")))
}
