//! Bounds the work that runs at once, without letting what hangs take every place.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use crate::sync::lock;

/// After this long, work gives up its place and goes on without one.
const STALL: Duration = Duration::from_secs(1);
/// While some work has stalled and none finishes for this long, the rest is taken to hang too. Else each
/// round of hung systems would cost the healthy ones another second.
const STANDSTILL: Duration = Duration::from_millis(50);
/// A failure domain in which no pass ends for this long is holding up those that wait for it.
const HELD_UP_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Workers {
    places: Semaphore,
    last_finish: Mutex<Instant>,
    /// Each piece of stalled work holds a clone.
    stalled: Arc<()>,
}

impl Workers {
    pub(super) fn new(size: usize) -> Self {
        Self {
            places: Semaphore::new(size),
            last_finish: Mutex::new(Instant::now()),
            stalled: Arc::default(),
        }
    }

    /// Work that has not begun never will.
    pub(super) fn close(&self) {
        self.places.close();
    }

    /// `start` is called only once there is a place, so that waiting work takes little memory.
    pub(super) async fn run<F: Future + Send>(&self, start: impl FnOnce() -> F + Send) -> Option<F::Output> {
        let place = self.places.acquire().await.ok()?;
        let started = Instant::now();
        let mut work = Box::pin(start());
        while started.elapsed() < STALL {
            if let Ok(done) = timeout(STANDSTILL, &mut work).await {
                *lock(&self.last_finish) = Instant::now();
                return Some(done);
            }
            let is_any_stalled = Arc::strong_count(&self.stalled) > 1;
            if is_any_stalled && lock(&self.last_finish).elapsed() >= STANDSTILL {
                break;
            }
        }
        drop(place);
        if let Ok(done) = timeout_at(started + STALL, &mut work).await {
            return Some(done);
        }
        let _stalled = self.stalled.clone();
        Some(work.await)
    }
}

/// The failure domains that have passes running or waiting.
pub(super) struct Domains {
    size: usize,
    by_name: Mutex<HashMap<String, Weak<Domain>>>,
}

pub(super) struct Domain {
    places: Arc<Semaphore>,
    /// When a pass last got a place.
    last_admission: Mutex<Instant>,
}

impl Domains {
    /// Each has `size` places.
    pub(super) fn new(size: usize) -> Self {
        Self { size, by_name: Mutex::default() }
    }

    pub(super) fn get(&self, name: &str) -> Arc<Domain> {
        let mut by_name = lock(&self.by_name);
        if let Some(domain) = by_name.get(name).and_then(Weak::upgrade) {
            return domain;
        }
        if by_name.len() == by_name.capacity() {
            by_name.retain(|_, domain| domain.strong_count() > 0);
        }
        let domain = Arc::new(Domain {
            places: Arc::new(Semaphore::new(self.size)),
            last_admission: Mutex::new(Instant::now()),
        });
        by_name.insert(name.into(), Arc::downgrade(&domain));
        domain
    }
}

impl Domain {
    /// Waits for a place, and runs `when_held_up` once if the domain stands still meanwhile.
    pub(super) async fn admit<F: Future<Output = ()> + Send>(
        &self,
        when_held_up: impl FnOnce() -> F + Send,
    ) -> Option<OwnedSemaphorePermit> {
        let mut place = pin!(self.places.clone().acquire_owned());
        let waiting_since = Instant::now();
        let held_up_at = || waiting_since.max(*lock(&self.last_admission)) + HELD_UP_AFTER;
        let place = loop {
            match timeout_at(held_up_at(), &mut place).await {
                Ok(place) => break place,
                Err(_) if Instant::now() < held_up_at() => {}
                Err(_) => break futures::join!(place, Box::pin(when_held_up())).0,
            }
        };
        *lock(&self.last_admission) = Instant::now();
        place.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hung_work_delays_the_rest_little_and_slow_work_keeps_its_place() {
        for (others, others_take, expected) in
            [(320, Duration::MAX, 1000..2500), (32, Duration::from_millis(900), 1800..1801)]
        {
            let workers = Arc::new(Workers::new(16));
            for _ in 0..others {
                let workers = workers.clone();
                tokio::spawn(async move { workers.run(|| timeout(others_take, pending::<()>())).await });
            }
            tokio::task::yield_now().await;
            let asked = Instant::now();
            tokio::time::sleep(Duration::from_millis(1)).await;
            let waited = workers.run(|| async { asked.elapsed() }).await.unwrap();
            assert!(expected.contains(&waited.as_millis()), "{others}: {waited:?}");
        }
    }
}
