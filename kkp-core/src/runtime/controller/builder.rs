//! Puts a controller together from its reconciler and its watches, and runs it until shutdown.

use std::convert::Infallible;
use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::channel::mpsc;
use futures::future::{self, FutureExt};
use futures::stream::{self, BoxStream, Stream, StreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::PartialObjectMeta;
use kube::runtime::controller::applier;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::Config;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::cache::{Cache, summarized};
use super::dependency::{Key, Wakeup};
use super::events::Events;
use super::inbox::{Inbox, Input};
use super::options::ControllerOptions;
use super::reconciler::Reconciler;
use super::runner::Runner;
use super::stored::Stored;
use super::workers::{Domains, Workers};
use crate::api::watch::WatchHealth;
use crate::api::watch::{Seen, Source};
use crate::error::{Error, Result};
use crate::syntax::names;

/// Follows the own kind, and may fill a cache on the way.
type FollowOwn = Box<dyn FnOnce(Source) -> BoxStream<'static, Seen<Stored>> + Send>;

/// Runs a [`Reconciler`] for every object of a kind, with bounded workers, back-off, events, metrics,
/// readiness and graceful shutdown. It needs the feature `runtime`.
///
/// ```no_run
/// use kkp_core::k8s_openapi::api::apps::v1::Deployment;
/// use kkp_core::k8s_openapi::api::core::v1::ConfigMap;
/// use kkp_core::kube::runtime::watcher::Config;
/// use kkp_core::kube::{Api, Client};
/// use kkp_core::runtime::{Controller, LeaderElection, Next, Pass, Reconciler};
///
/// struct Audit;
///
/// #[kkp_core::async_trait]
/// impl Reconciler for Audit {
///     type Object = Deployment;
///
///     async fn reconcile(&self, deployment: &Deployment, _pass: &Pass) -> kkp_core::Result<Next> {
///         println!("{:?}", deployment.metadata.name);
///         Ok(Next::Idle)
///     }
/// }
///
/// # async fn run(client: Client) -> kkp_core::Result<()> {
/// # let sigterm = async {};
/// let controller = || {
///     Controller::new("audit", Api::all(client.clone()), Audit)
///         .owns(Api::<ConfigMap>::all(client.clone()), Config::default())
/// };
/// LeaderElection::new(client.clone(), "default", "audit").run(sigterm, |stop| controller().run(stop)).await
/// # }
/// ```
///
/// It needs `list` and `watch` on what it watches, and `create` on `events.k8s.io`. Of a watcher's
/// [`Config`], the selectors and the time-out count. A malformed object gets a Warning event, and stops no other.
#[must_use = "a controller does nothing until it is run"]
pub struct Controller<R: Reconciler> {
    name: String,
    event_source: String,
    publishes_waits: bool,
    has_core_events: bool,
    api: Api<R::Object>,
    kind: ObjectReference,
    config: Config,
    reconciler: R,
    options: ControllerOptions,
    follow_own: FollowOwn,
    inputs: Vec<BoxStream<'static, Input>>,
    watches: Vec<Arc<WatchHealth>>,
    caches: usize,
}

impl<R: Reconciler> Controller<R> {
    /// A controller for the objects of `api`. Its name, a DNS label, appears in metrics, logs and events.
    pub fn new(name: impl Into<String>, api: Api<R::Object>, reconciler: R) -> Self
    where
        <R::Object as Resource>::DynamicType: Default,
    {
        Self::new_with(name, api, &Default::default(), reconciler)
    }

    /// Like [`new`](Self::new), for a kind that is known only at run time, such as kube's `DynamicObject`.
    pub fn new_with(
        name: impl Into<String>,
        api: Api<R::Object>,
        kind: &<R::Object as Resource>::DynamicType,
        reconciler: R,
    ) -> Self {
        let name = name.into();
        let kind = ObjectReference {
            kind: Some(R::Object::kind(kind).into()),
            api_version: Some(R::Object::api_version(kind).into()),
            ..ObjectReference::default()
        };
        Self {
            event_source: name.clone(),
            name,
            publishes_waits: true,
            has_core_events: false,
            api,
            kind,
            config: Config::default(),
            reconciler,
            options: ControllerOptions::new(),
            follow_own: Box::new(|source| source.follow(|object| Stored::new(&object))),
            inputs: Vec::new(),
            watches: Vec::new(),
            caches: 0,
        }
    }

    /// Sets the workers, the back-off, the metrics and the like.
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Watches only the objects that these selectors match.
    pub fn with_config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Sets the `reportingController` of its events (its name).
    pub fn with_event_source(mut self, source: impl Into<String>) -> Self {
        self.event_source = source.into();
        self
    }

    /// Whether a pass that waits publishes an event (on). Turn it off where waiting is the rule.
    pub fn with_waiting_events(mut self, enabled: bool) -> Self {
        self.publishes_waits = enabled;
        self
    }

    /// Whether to write events to the core group instead of `events.k8s.io` (off), for rights that cover only that.
    pub fn with_core_events(mut self, enabled: bool) -> Self {
        self.has_core_events = enabled;
        self
    }

    /// Gives a pass to each object that the stream names. The controller goes on when the stream ends.
    pub fn with_wakeups(
        mut self,
        wakeups: impl Stream<Item = ObjectRef<R::Object>> + Send + 'static,
    ) -> Self {
        self.inputs.push(wakeups.map(|object| Input::Wake(vec![wakeup_of(&object)])).boxed());
        self
    }

    /// Watches another kind, in any cluster. When one of its objects changes or goes, those that `related`
    /// names for it, before and after, get a pass.
    pub fn watches<K, I>(
        self,
        api: Api<K>,
        config: Config,
        related: impl Fn(&K) -> I + Send + Sync + 'static,
    ) -> Self
    where
        K: Resource + DeserializeOwned + 'static,
        I: IntoIterator<Item = ObjectRef<R::Object>>,
    {
        self.wake_on(source(api, config), move |object: &K| {
            related(object).into_iter().map(|object| wakeup_of(&object)).collect()
        })
    }

    /// Watches another kind. When one of its objects changes or goes, its owners get a pass.
    pub fn owns<K: Resource + 'static>(self, api: Api<K>, config: Config) -> Self {
        let ObjectReference { kind, api_version, .. } = self.kind.clone();
        let group_of = |api_version: &str| api_version.rsplit_once('/').map(|(group, _)| group.to_owned());
        let group = group_of(&api_version.unwrap_or_default());
        self.wake_on(source(api, config).metadata_only(), move |child: &PartialObjectMeta| {
            let owners = child
                .owner_references()
                .iter()
                .filter(|owner| Some(&owner.kind) == kind.as_ref() && group_of(&owner.api_version) == group);
            owners
                .map(|owner| Wakeup::Object(Key::new(child.metadata.namespace.as_deref(), &owner.name)))
                .collect()
        })
    }

    fn wake_on<K: Resource + DeserializeOwned>(
        mut self,
        source: Source,
        related: impl Fn(&K) -> Vec<Wakeup> + Send + Sync + 'static,
    ) -> Self {
        self.watches.push(source.health.clone());
        let feed = Cache::new().feed();
        let seen = source.follow(move |object| {
            summarized(object, |object: &K| (object.resource_version(), related(object)))
        });
        let inputs = seen.map(move |seen| {
            let summaries =
                feed.apply(seen).into_iter().flat_map(|change| [change.old, change.new]).flatten();
            Input::Wake(summaries.flat_map(|(_, wakeups)| wakeups).collect())
        });
        self.inputs.push(inputs.boxed());
        self
    }

    /// Keeps a summary of each object of another kind, in any cluster, in a cache that passes read. No pass
    /// starts before it is filled. Several watches may feed one cache, if no object is in two of them.
    pub fn caches<K, V>(
        mut self,
        cache: &Cache<V>,
        api: Api<K>,
        config: Config,
        summarize: impl Fn(&K) -> V + Send + Sync + 'static,
    ) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + 'static,
        V: Clone + PartialEq + Send + 'static,
    {
        let source = source(api, config);
        self.watches.push(source.health.clone());
        self.caches += 1;
        let cache = cache.clone();
        let feed = cache.feed();
        let inputs = source.follow(move |object| summarized(object, &summarize)).enumerate().map(
            move |(number, seen)| {
                let changes = feed.apply(seen).into_iter();
                match number {
                    0 => Input::CacheFilled,
                    _ => {
                        Input::Wake(changes.flat_map(|change| cache.wakeups(K::kind(&()), change)).collect())
                    }
                }
            },
        );
        self.inputs.push(inputs.boxed());
        self
    }

    /// Keeps a summary of each watched object of its own kind, taken or not, for passes that look at the others.
    /// That costs no further watch, and wakes nothing. A second call replaces the first.
    pub fn caches_own<V>(
        mut self,
        cache: &Cache<V>,
        summarize: impl Fn(&R::Object) -> V + Send + Sync + 'static,
    ) -> Self
    where
        V: Clone + PartialEq + Send + 'static,
    {
        let feed = cache.feed();
        self.follow_own = Box::new(move |source| {
            let seen = source.follow(move |object| (Stored::new(&object), summarized(object, &summarize)));
            let own = seen.map(move |seen| {
                let (objects, summaries) = unzip(seen);
                feed.apply(summaries);
                objects
            });
            own.boxed()
        });
        self
    }

    /// Runs until `shutdown` resolves and the running passes have ended. Only a malformed name is an error:
    /// whatever else fails is logged and retried.
    pub async fn run(mut self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        if !names::is_label(&self.name) {
            return Err(Error::invalid(format!(
                "the controller's name {:?} {}",
                self.name,
                names::LABEL_RULE
            )));
        }
        let client = self.api.clone().into_client();
        let own = source(self.api, self.config);
        self.watches.insert(0, own.health.clone());
        self.inputs.push((self.follow_own)(own).map(Input::Own).boxed());
        let writer = Writer::default();
        let runner = Arc::new(Runner {
            name: self.name,
            kind: self.kind,
            reconciler: self.reconciler,
            objects: writer.as_reader(),
            tracker: Mutex::default(),
            lookups: Workers::new(self.options.workers),
            workers: Workers::new(self.options.workers),
            domains: Domains::new(self.options.workers),
            events: Events::new(client, self.event_source, self.has_core_events),
            publishes_waits: self.publishes_waits,
            watches: self.watches,
            queue: Arc::default(),
            span: tracing::Span::current(),
            options: self.options,
        });
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &runner.options.metrics {
            metrics.add_controller(&runner);
        }
        let mut inbox = Inbox::new(runner.clone(), writer, self.caches);
        let due = stream::select_all(self.inputs).flat_map(move |input| stream::iter(inbox.receive(input)));
        schedule(runner, due.boxed(), shutdown).await;
        Ok(())
    }
}

/// Hands the due objects to kube's scheduler. After `shutdown`, running passes get the grace period.
async fn schedule<R: Reconciler>(
    runner: Arc<Runner<R>>,
    due: BoxStream<'static, Key>,
    shutdown: impl Future<Output = ()> + Send,
) {
    let (requests, requested) = mpsc::unbounded::<Result<_, Infallible>>();
    // The watches go on during the grace period, since the last passes read their caches.
    let watching = due.for_each(|key| {
        let _ = requests.unbounded_send(Ok(Stored::reference(&key)));
        future::ready(())
    });
    let passes = applier(
        |object: Arc<Stored>, runner: Arc<Runner<R>>| {
            runner.run(object.key()).map(Ok::<_, Infallible>).boxed()
        },
        |_, never, _| match *never {},
        runner.clone(),
        runner.objects.clone(),
        requested,
        kube::runtime::Config::default(),
    );
    let grace_period = async {
        shutdown.await;
        runner.lookups.close();
        runner.workers.close();
        requests.close_channel();
        tokio::time::sleep(runner.options.shutdown_grace).await;
    };
    let passes = passes.for_each(|_| future::ready(()));
    future::select(pin!(passes), future::select(pin!(watching), pin!(grace_period))).await;
}

fn source<K: Resource>(api: Api<K>, config: Config) -> Source {
    let source = Source::new(api, config.label_selector, config.field_selector);
    match config.timeout {
        Some(seconds) => source.renewed_after(seconds),
        None => source,
    }
}

fn unzip<A, B>(seen: Seen<(A, B)>) -> (Seen<A>, Seen<B>) {
    match seen {
        Seen::All(pairs) => {
            let (left, right) = pairs.into_iter().unzip();
            (Seen::All(left), Seen::All(right))
        }
        Seen::Applied((left, right)) => (Seen::Applied(left), Seen::Applied(right)),
        Seen::Deleted((left, right)) => (Seen::Deleted(left), Seen::Deleted(right)),
    }
}

fn wakeup_of<K: Resource>(object: &ObjectRef<K>) -> Wakeup {
    Wakeup::Object(Key::new(object.namespace.as_deref(), &object.name))
}

impl<R: Reconciler> fmt::Debug for Controller<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("name", &self.name).finish_non_exhaustive()
    }
}
