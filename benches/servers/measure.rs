//! Timing samples, and their comparison with a baseline.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

/// What the proxy adds to each request, and to each TCP and TLS handshake.
pub(crate) const ROUND_TRIP: Duration = Duration::from_millis(20);

/// Durations in milliseconds. They display as the median, with the least and the greatest.
#[derive(Clone, Default)]
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn push(&mut self, took: Duration) {
        self.0.push(took.as_secs_f64() * 1000.0);
        self.0.sort_by(f64::total_cmp);
    }

    pub(crate) async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        Box::pin(work).await.inspect(|_| self.push(started.elapsed()))
    }

    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1]
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = usize::from(self.median() < 100.0);
        write!(
            f,
            "{:.digits$} ms ({:.digits$} to {:.digits$})",
            self.median(),
            self.percentile(0),
            self.percentile(100)
        )
    }
}

/// The SDK beside the Go program's request sequence, replayed in order against the same server.
#[derive(Default)]
pub(crate) struct Comparison {
    pub(crate) work: String,
    pub(crate) sdk: Samples,
    pub(crate) replay: Samples,
    pub(crate) sdk_requests: usize,
    pub(crate) replay_requests: usize,
}

impl Comparison {
    pub(crate) fn of(work: impl Into<String>) -> Self {
        Self { work: work.into(), ..Self::default() }
    }

    pub(crate) fn speedup(&self) -> f64 {
        self.replay.median() / self.sdk.median()
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, sdk, replay, sdk_requests, replay_requests } = self;
        write!(
            f,
            "{work}: {:.1}x. SDK {sdk_requests} requests, {sdk}; replayed sequence {replay_requests} requests, {replay}",
            self.speedup()
        )
    }
}

/// Sets up `count` things, some at a time.
pub(crate) async fn for_each<F: Future<Output = Result<()>>>(
    count: usize,
    make: impl Fn(usize) -> F,
) -> Result<()> {
    stream::iter(0..count).map(make).buffer_unordered(16).try_collect().await
}
