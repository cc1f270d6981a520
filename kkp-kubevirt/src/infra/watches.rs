//! The watches of one kubeconfig, and whom each change wakes.
//!
//! A kubeconfig that serves few namespaces watches each, so that many such kubeconfigs do not each see the
//! whole cluster. One that serves more watches each kind once, in all namespaces.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kkp_core::__private::api::Standing;
use kkp_core::__private::sync::lock;
use kkp_core::{WakeHandle, Wakeup, Warning};
use kube::Client;

use super::feed::{Cached, Feed, News};
use super::kinds::Kind;

/// Up to this many namespaces are watched one by one.
const FEW_NAMESPACES: usize = 2;
/// How long a pass waits for a watch to start, before it asks the server itself.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// Objects whose change calls for a pass.
#[derive(Clone, PartialEq)]
pub(crate) struct Interest {
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    /// `None` stands for all of that kind.
    pub(crate) name: Option<String>,
    /// A shared namespace is always watched by itself, which needs no cluster-wide right.
    pub(crate) is_shared: bool,
}

pub(super) struct Watches {
    client: Client,
    kinds: Mutex<HashMap<Kind, WatchedKind>>,
    next_number: AtomicU64,
}

#[derive(Default)]
struct WatchedKind {
    namespaces: HashMap<String, WatchedNamespace>,
    everywhere: Option<Arc<Feed>>,
}

struct WatchedNamespace {
    feed: Arc<Feed>,
    is_shared: bool,
    listeners: HashMap<u64, Listener>,
}

struct Listener {
    user: Wakeup,
    handle: WakeHandle,
    name: Option<String>,
}

impl WatchedNamespace {
    /// `None` stands for every object.
    fn wake(&self, changed: Option<&str>) {
        for listener in self.listeners.values() {
            if changed.is_none() || listener.name.is_none() || listener.name.as_deref() == changed {
                listener.handle.wake(listener.user.clone());
            }
        }
    }
}

impl Watches {
    pub(super) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, kinds: Mutex::default(), next_number: AtomicU64::new(0) })
    }

    pub(super) fn subscribe(
        self: &Arc<Self>,
        user: &Wakeup,
        handle: WakeHandle,
        interests: Vec<Interest>,
    ) -> Arc<Subscription> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let mut kinds = lock(&self.kinds);
        for interest in &interests {
            let watched = kinds.entry(interest.kind).or_default();
            if !watched.namespaces.contains_key(&interest.namespace) {
                let feed = self.feed_for(interest, watched);
                let namespace =
                    WatchedNamespace { feed, is_shared: interest.is_shared, listeners: HashMap::new() };
                watched.namespaces.insert(interest.namespace.clone(), namespace);
            }
            if let Some(namespace) = watched.namespaces.get_mut(&interest.namespace) {
                let listener =
                    Listener { user: user.clone(), handle: handle.clone(), name: interest.name.clone() };
                namespace.listeners.insert(number, listener);
            }
        }
        Arc::new(Subscription {
            watches: self.clone(),
            number,
            handle,
            interests,
            has_warned: AtomicBool::new(false),
        })
    }

    /// The feed for a namespace that is new to this kind.
    fn feed_for(self: &Arc<Self>, interest: &Interest, watched: &mut WatchedKind) -> Arc<Feed> {
        if interest.is_shared {
            return self.start_feed(interest.kind, Some(&interest.namespace));
        }
        if let Some(everywhere) = &watched.everywhere {
            return everywhere.clone();
        }
        let others: Vec<_> =
            watched.namespaces.values_mut().filter(|namespace| !namespace.is_shared).collect();
        if others.len() < FEW_NAMESPACES {
            return self.start_feed(interest.kind, Some(&interest.namespace));
        }
        let everywhere = self.start_feed(interest.kind, None);
        for namespace in others {
            namespace.feed = everywhere.clone();
            // Something may change between the old watch and the new one.
            namespace.wake(None);
        }
        watched.everywhere.insert(everywhere).clone()
    }

    fn start_feed(self: &Arc<Self>, kind: Kind, scope: Option<&str>) -> Arc<Feed> {
        let watches = Arc::downgrade(self);
        let own_namespace = scope.map(String::from);
        Feed::start(self.client.clone(), kind, scope, move |news| {
            if let Some(watches) = watches.upgrade() {
                watches.spread(kind, own_namespace.as_deref(), &news);
            }
        })
    }

    fn spread(&self, kind: Kind, scope: Option<&str>, news: &News) {
        let kinds = lock(&self.kinds);
        let Some(WatchedKind { namespaces, .. }) = kinds.get(&kind) else { return };
        let (namespace, name) = match news {
            News::Changed { namespace, name } => (Some(*namespace), Some(*name)),
            News::StandingChanged => (scope, None),
        };
        match namespace {
            Some(namespace) => namespaces.get(namespace).into_iter().for_each(|watched| watched.wake(name)),
            None => namespaces.values().for_each(|watched| watched.wake(None)),
        }
    }

    fn feed(&self, kind: Kind, namespace: &str) -> Option<Arc<Feed>> {
        Some(lock(&self.kinds).get(&kind)?.namespaces.get(namespace)?.feed.clone())
    }

    fn unsubscribe(&self, number: u64, interests: &[Interest]) {
        let mut kinds = lock(&self.kinds);
        for interest in interests {
            let Some(watched) = kinds.get_mut(&interest.kind) else { continue };
            let Some(namespace) = watched.namespaces.get_mut(&interest.namespace) else { continue };
            namespace.listeners.remove(&number);
            if namespace.listeners.is_empty() {
                watched.namespaces.remove(&interest.namespace);
            }
            if watched.namespaces.values().all(|namespace| namespace.is_shared) {
                watched.everywhere = None;
            }
        }
    }
}

/// One object's share of the watches. A watch stops with the last subscription that needs it.
pub(crate) struct Subscription {
    watches: Arc<Watches>,
    number: u64,
    handle: WakeHandle,
    interests: Vec<Interest>,
    has_warned: AtomicBool,
}

impl Subscription {
    pub(super) fn is_for(&self, handle: &WakeHandle, interests: &[Interest]) -> bool {
        self.handle == *handle && self.interests == interests
    }

    pub(crate) async fn read(&self, kind: Kind, namespace: &str) -> Cached {
        let name = self
            .interests
            .iter()
            .find(|interest| interest.kind == kind)
            .and_then(|interest| interest.name.as_deref());
        match self.watches.feed(kind, namespace) {
            Some(feed) => feed.read(namespace, name, START_PATIENCE).await,
            None => Cached::Unknown,
        }
    }

    /// For a pass that reads no cache. It is woken when the watches that are still starting have begun.
    pub(crate) fn go_ahead_without_cache(&self) {
        for interest in &self.interests {
            if let Some(feed) = self.watches.feed(interest.kind, &interest.namespace) {
                feed.go_ahead_without();
            }
        }
    }

    /// Names what cannot be watched, once for as long as that lasts.
    pub(crate) fn warning(&self) -> Option<Warning> {
        let standing =
            |interest: &Interest| self.watches.feed(interest.kind, &interest.namespace)?.standing();
        // A shared namespace's rights do not cover the Namespace itself, whose deletion shows in its content.
        let needed = self
            .interests
            .iter()
            .filter(|interest| !(interest.is_shared && interest.kind == Kind::Namespace));
        let mut unwatched = Vec::new();
        let mut cause = "the watch keeps failing";
        for interest in needed {
            match standing(interest) {
                None => return None,
                Some(Standing::Working | Standing::KindMissing) => continue,
                Some(Standing::Denied) => cause = "the kubeconfig may not list and watch them",
                Some(Standing::Broken) => {}
            }
            unwatched.push(interest.kind.resource().plural);
        }
        let had_warned = self.has_warned.swap(!unwatched.is_empty(), Ordering::Relaxed);
        if unwatched.is_empty() || had_warned {
            return None;
        }
        let kinds = unwatched.join(", ");
        let message =
            format!("changes to the infra cluster's {kinds} are noticed only by the timer: {cause}");
        Some(Warning::new("NotWatching", message))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.watches.unsubscribe(self.number, &self.interests);
    }
}
