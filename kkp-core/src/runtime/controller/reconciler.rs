//! What one controller implements, and the values that it exchanges with the shared part.

use std::fmt::Debug;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use kube::Resource;
use serde::de::DeserializeOwned;

use crate::error::Result;

/// A kind that can be watched.
pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watched for K {}

/// Something besides the object itself whose change calls for a pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    Secret { namespace: String, name: String },
    Datacenter(String),
}

/// What a further watch tells the controller. Each sends `Synced` once.
#[derive(Debug)]
pub enum Signal {
    Changed(Dependency),
    Synced,
}

/// When an object needs its next pass, unless something changes first.
#[derive(Debug)]
pub enum Next {
    Idle,
    After(Duration),
    Waiting { on: String, check_after: Duration },
}

#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    type Object: Watched;
    /// The name in metrics and spans.
    const NAME: &'static str;
    /// The source of its events.
    const REPORTER: &'static str;
    /// Whether waiting is published as an event, as failing is.
    const REPORTS_WAITING: bool = false;

    fn takes(&self, object: &Self::Object) -> bool;

    /// A digest of the parts whose change calls for a pass. Leave out what the controller writes.
    fn fingerprint(&self, object: &Self::Object) -> u64;

    /// Whether the object has a mark of the controller's whose removal calls for a pass, as a finalizer's does.
    fn is_stamped(&self, _object: &Self::Object) -> bool {
        false
    }

    fn dependencies(&self, _object: &Self::Object) -> Vec<Dependency> {
        Vec::new()
    }

    async fn failure_domain(&self, _object: &Self::Object) -> String {
        String::new()
    }

    async fn reconcile(&self, object: &Self::Object) -> Result<Next>;

    fn forget(&self, _name: &str) {}
}

/// A keyed hash, comparable within this process only.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}
