//! Watches that never end.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::Api;
use kube::runtime::watcher::{self, Event, watcher};

use super::reconciler::Watched;
use crate::backoff::Backoff;
use crate::error::{Error, ErrorKind};

/// A list page that takes longer is given up.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const PAUSES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));

/// The watcher's events. Errors are logged without what the server quotes, and retried.
pub(super) fn events<K: Watched>(api: Api<K>, config: watcher::Config) -> BoxStream<'static, Event<K>> {
    let config = config.page_size(100);
    let watch = Watch {
        events: watcher(api.clone(), config.clone()).boxed(),
        api,
        config,
        is_listing: true,
        pause: None,
        failures: 0,
    };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) }).boxed()
}

struct Watch<K: Watched> {
    api: Api<K>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    is_listing: bool,
    pause: Option<Duration>,
    failures: u32,
}

impl<K: Watched> Watch<K> {
    async fn next(&mut self) -> Event<K> {
        loop {
            if let Some(pause) = self.pause.take() {
                tokio::time::sleep(pause).await;
            }
            let patience = if self.is_listing { LIST_TIMEOUT } else { Duration::MAX };
            let error = match tokio::time::timeout(patience, self.events.next()).await.ok().flatten() {
                Some(Ok(event)) => return self.accept(event),
                Some(Err(error)) => classify(error),
                None => {
                    self.events = watcher(self.api.clone(), self.config.clone()).boxed();
                    Error::new(ErrorKind::Unavailable, format!("no list within {LIST_TIMEOUT:?}"))
                }
            };
            self.pause = Some(PAUSES.delay(self.failures));
            self.failures = self.failures.saturating_add(1);
            match error.http_status() {
                // The version expired, and the watcher lists anew.
                Some(410) => {}
                // A kind that is not installed has no objects.
                Some(404) if self.is_listing => {
                    if self.failures % 100 == 1 {
                        tracing::warn!("cannot watch {} until their CRD is installed", K::plural(&()));
                    }
                    return Event::InitDone;
                }
                _ => tracing::warn!("cannot watch {}: {error:#}", K::plural(&())),
            }
        }
    }

    fn accept(&mut self, mut event: Event<K>) -> Event<K> {
        self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
        if !matches!(event, Event::Init) {
            self.failures = 0;
        }
        if let Event::Apply(object) | Event::InitApply(object) = &mut event {
            object.meta_mut().managed_fields = None;
        }
        event
    }
}

fn classify(error: watcher::Error) -> Error {
    use watcher::Error as Failure;
    match error {
        Failure::InitialListFailed(cause)
        | Failure::WatchStartFailed(cause)
        | Failure::WatchFailed(cause) => cause.into(),
        Failure::WatchError(status) => kube::Error::Api(status).into(),
        Failure::NoResourceVersion => Error::new(ErrorKind::Unavailable, "the reply has no resourceVersion"),
    }
}
