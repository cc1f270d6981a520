//! How a provider asks whatever drives it for a pass.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{Stream, StreamExt};

/// An object that needs a pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Wakeup {
    /// Its namespace. A Cluster has none.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl Wakeup {
    /// The wake-up of the object with this name.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(String::from), name: name.into() }
    }

    /// The wake-up of this object.
    pub fn of(object: &impl kube::Resource) -> Self {
        let metadata = object.meta();
        Self::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
    }
}

/// The stream of objects for which providers ask a pass, because something changed in their cloud.
///
/// The ready-made controllers have one. In a controller of your own, put its [`handle`](Self::handle) into each
/// context. It travels with the context, so it passes through any provider that wraps another.
///
/// ```no_run
/// use futures::StreamExt;
/// use kkp_core::{CloudContext, Wakeups};
///
/// # async fn run(context: CloudContext) {
/// let mut wakeups = Wakeups::new();
/// let context = context.with_wake_handle(wakeups.handle());
/// // Reconcile each Cluster with that context once, and then:
/// while let Some(cluster) = wakeups.next().await {
///     println!("{} needs a pass", cluster.name);
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct Wakeups {
    handle: WakeHandle,
    receiver: UnboundedReceiver<Wakeup>,
}

impl Wakeups {
    /// A stream that never ends. It buffers without limit, so keep reading it.
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded();
        Self { handle: WakeHandle(sender), receiver }
    }

    /// A handle that feeds this stream.
    pub fn handle(&self) -> WakeHandle {
        self.handle.clone()
    }
}

impl Default for Wakeups {
    fn default() -> Self {
        Self::new()
    }
}

impl Stream for Wakeups {
    type Item = Wakeup;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Wakeup>> {
        self.receiver.poll_next_unpin(context)
    }
}

/// Feeds a [`Wakeups`] stream. Two handles are equal if they feed the same one.
#[derive(Clone, Debug)]
pub struct WakeHandle(UnboundedSender<Wakeup>);

impl WakeHandle {
    /// Asks for a pass. Once the stream is dropped, this does nothing.
    pub fn wake(&self, object: Wakeup) {
        let _ = self.0.unbounded_send(object);
    }
}

impl PartialEq for WakeHandle {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_receiver(&other.0)
    }
}
