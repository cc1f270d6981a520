//! The trait that a controller's author implements, and what a pass is given and returns.

use std::fmt::Debug;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use kube::Resource;
use serde::de::DeserializeOwned;

use super::dependency::Dependency;
use crate::api::report::Warning;
use crate::error::Result;
use crate::provider::progress::Progress;
use crate::sync::lock;

/// Brings the world into line with one kind of object. A [`Controller`](crate::runtime::Controller) runs it.
///
/// Only [`reconcile`](Self::reconcile) is required. No object has two passes at once.
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// The kind.
    type Object: Resource<DynamicType: Send + Sync> + Clone + Debug + DeserializeOwned + Send + Sync + 'static;

    /// One pass. It must be safe to repeat, and to drop at any `await`.
    ///
    /// The object comes from a cache, so write through an [`Updater`](crate::Updater), which is conditional.
    /// An error is retried after [`retry_delay`](crate::runtime::ControllerOptions::retry_delay), and becomes
    /// a Warning event unless it is a passing conflict.
    async fn reconcile(&self, object: &Self::Object, pass: &Pass) -> Result<Next>;

    /// Whether the object is this controller's. By default all are.
    fn takes(&self, _object: &Self::Object) -> bool {
        true
    }

    /// Whether this change calls for a pass, which also ends any back-off. The loss of a finalizer always does.
    ///
    /// By default, a change of the generation, the labels or the annotations does, and so does the start of a
    /// deletion: not a write to the status. For a kind without generations, every change does.
    fn needs_pass(&self, old: &Self::Object, new: &Self::Object) -> bool {
        let old = old.meta();
        let new = new.meta();
        new.generation.is_none()
            || old.generation != new.generation
            || old.labels != new.labels
            || old.annotations != new.annotations
            || old.deletion_timestamp != new.deletion_timestamp
    }

    /// What else the object's passes read. A change to it in one of the controller's [`Cache`](crate::runtime::Cache)s
    /// calls for a pass. This is asked again whenever [`needs_pass`](Self::needs_pass) is true.
    fn dependencies(&self, _object: &Self::Object) -> Vec<Dependency> {
        Vec::new()
    }

    /// Names the remote system behind the object, so that one that hangs holds up only its own objects.
    ///
    /// It is asked before each pass, holds no worker, and has 10 seconds. By default all objects share one domain.
    async fn failure_domain(&self, _object: &Self::Object) -> String {
        String::new()
    }

    /// Called when the object's pass cannot start, because none in its failure domain has ended for 10 seconds.
    /// Use it to say so in the status. The controller publishes an event.
    async fn held_up(&self, _object: &Self::Object, _on: &str) {}

    /// Drops whatever is kept for an object that is gone or no longer taken, and for all when the controller stops.
    fn forget(&self, _namespace: Option<&str>, _name: &str) {}
}

/// When an object needs its next pass, unless something changes first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// The pass is done, and only a change calls for another.
    Idle,
    /// The pass is done, and asks for another after this long.
    After(Duration),
    /// The pass has to wait for somebody else. That is no error, and becomes a Normal event.
    Waiting {
        /// What is awaited, to complete the sentence "waiting for …".
        on: String,
        /// When another look makes sense.
        check_after: Duration,
    },
}

impl Next {
    /// A [`Next::Waiting`].
    pub fn waiting(on: impl Into<String>, check_after: Duration) -> Self {
        Self::Waiting { on: on.into(), check_after }
    }
}

impl From<Progress<Next>> for Next {
    fn from(progress: Progress<Next>) -> Self {
        match progress {
            Progress::Done(next) => next,
            Progress::Waiting { on, check_after } => Self::Waiting { on, check_after },
        }
    }
}

/// What a pass says besides its result. To test a [`Reconciler`], make one with `default`.
#[derive(Debug, Default)]
pub struct Pass {
    warnings: Mutex<Vec<Warning>>,
}

impl Pass {
    /// Reports something that needs attention but does not fail the pass. It is logged, counted, and published
    /// as a Warning event, the same one at most every half hour.
    pub fn warn(&self, warning: Warning) {
        lock(&self.warnings).push(warning);
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<Warning> {
        lock(&self.warnings).clone()
    }
}
