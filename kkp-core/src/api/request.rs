//! Requests to an API server: each has a deadline, and an error that names the action.

use std::fmt::{Debug, Display};
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ListParams};
use serde::de::DeserializeOwned;

use crate::deadline::{DEFAULT_TIMEOUT, within};
use crate::error::{Error, Result};

/// Runs a request under the default deadline. `action` completes the sentence "cannot …".
pub async fn call<T>(action: impl Display, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    call_within(DEFAULT_TIMEOUT, action, request).await
}

/// Like [`call`], under this deadline.
pub async fn call_within<T>(
    timeout: Duration,
    action: impl Display,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let outcome = within(timeout, Box::pin(request)).await.and_then(|reply| reply.map_err(Error::from));
    outcome.map_err(|error| error.with_context(format_args!("cannot {action}")))
}

/// Lists in pages, each under the default deadline, so that only one is in memory at a time.
pub async fn for_each_listed<K: Clone + Debug + DeserializeOwned>(
    action: &str,
    api: &Api<K>,
    params: ListParams,
    mut visit: impl FnMut(K) -> Result<()>,
) -> Result<()> {
    let mut params = params.limit(200);
    loop {
        let page = call(action, api.list(&params)).await?;
        page.items.into_iter().try_for_each(&mut visit)?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// Runs independent requests, at most `limit` at a time, and keeps their order.
pub async fn concurrently<F: Future>(limit: usize, work: Vec<F>) -> Vec<F::Output> {
    let numbered: Vec<_> =
        work.into_iter().enumerate().map(|(index, job)| async move { (index, job.await) }).collect();
    let mut done: Vec<_> = futures::stream::iter(numbered).buffer_unordered(limit.max(1)).collect().await;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, output)| output).collect()
}
