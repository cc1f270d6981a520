//! An Engine client's settings.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use kkp_core::__private::api::Backoff;
use url::Url;

use super::system::System;

/// Where the Engine is, and how patient to be with it.
#[derive(Clone)]
pub struct EngineConfig {
    pub(super) base_url: Option<Url>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    pub(super) backoff: Backoff,
    pub(super) reply_limit: usize,
    /// The bound keeps these settings unwind-safe.
    pub(super) system: Option<Arc<dyn System + RefUnwindSafe>>,
}

impl Default for EngineConfig {
    fn default() -> Self {
        Self {
            base_url: None,
            timeout: Duration::from_secs(120),
            retries: 4,
            backoff: Backoff::new(Duration::from_millis(500), Duration::from_secs(30)),
            reply_limit: 16 << 20,
            system: None,
        }
    }
}

impl EngineConfig {
    /// The live Engine, `https://engine.anexia-it.com`, with the defaults that each setter names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses another Engine, such as the test kit's simulator.
    #[must_use]
    pub fn with_base_url(mut self, url: Url) -> Self {
        self.base_url = Some(url);
        self
    }

    /// Sets the deadline of each request, its reply included (120 s).
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how often a call that is safe to repeat is repeated (4).
    #[must_use]
    pub fn with_retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Sets the pause before the first repeat (500 ms), which doubles up to `longest` (30 s).
    ///
    /// A `Retry-After` header takes its place, for all calls with that token. While more than `longest` of it is left,
    /// calls fail at once, with the rest in their [`recovery`](kkp_core::Error::recovery).
    #[must_use]
    pub fn with_backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff::new(first, longest);
        self
    }

    /// Sets the size in bytes past which a reply is refused (16 MiB).
    #[must_use]
    pub fn with_reply_limit(mut self, bytes: usize) -> Self {
        self.reply_limit = bytes;
        self
    }
}

/// Settings under which nothing is reached but `system`.
pub fn config_on(system: Arc<dyn System + RefUnwindSafe>, url: Url) -> EngineConfig {
    EngineConfig { system: Some(system), ..EngineConfig::new().with_base_url(url) }
}

// The URL is not checked yet, and may hold a password.
impl fmt::Debug for EngineConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.base_url.as_ref().and_then(Url::host_str);
        f.debug_struct("EngineConfig")
            .field("host", &host)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
