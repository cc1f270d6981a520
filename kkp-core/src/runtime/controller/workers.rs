//! Bounds the passes that run at once, without letting one slow back end take every place.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::sync::lock;

/// After this long a pass gives up its shared place, and keeps only the one in its domain.
const STALL: Duration = Duration::from_secs(1);

pub(super) struct Workers {
    size: usize,
    shared: Semaphore,
    domains: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Workers {
    pub(super) fn new(size: usize) -> Self {
        Self { size, shared: Semaphore::new(size), domains: Mutex::default() }
    }

    /// Work that has not begun never will.
    pub(super) fn close(&self) {
        self.shared.close();
    }

    pub(super) async fn run<T>(
        &self,
        domain: impl Future<Output = String>,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let domain = {
            let _place = self.shared.acquire().await.ok()?;
            self.domain(domain.await)
        };
        let _own = domain.acquire().await.ok()?;
        let shared = self.shared.acquire().await.ok()?;
        let mut work = pin!(work);
        if let Ok(done) = tokio::time::timeout(STALL, &mut work).await {
            return Some(done);
        }
        drop(shared);
        Some(work.await)
    }

    fn domain(&self, name: String) -> Arc<Semaphore> {
        let mut domains = lock(&self.domains);
        domains.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            domains.retain(|_, places| places.strong_count() > 0);
            let places = Arc::new(Semaphore::new(self.size));
            domains.insert(name, Arc::downgrade(&places));
            places
        })
    }
}
