//! What a sweep must know of the work that it disturbs.

use kube::Api;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::proxy::server::Proxy;

/// One run's objects, set up and waiting for a controller. See [`Sweep`](crate::Sweep) for an example.
#[expect(async_fn_in_trait, reason = "a sweep awaits these on its own task")]
pub trait Scenario {
    /// The proxies through which the controller writes. They serve this run alone.
    fn proxies(&self) -> Vec<&Proxy>;

    /// A controller that remembers nothing, and runs until it is dropped. It must take this run's objects alone.
    fn controller(&self) -> impl Future + Send + 'static;

    /// All that matters of the result, or `None` while the work is not done. Read it past the proxies.
    ///
    /// Leave out what differs from run to run, such as UIDs. The run's name may stay in.
    async fn outcome(&self) -> Option<Value>;

    /// Whether what must hold at every moment holds now. It is asked after each crash, and at the end.
    async fn is_safe(&self) -> bool {
        true
    }

    /// The API and the name of the object that is to be deleted and made again while the controller is away.
    /// By default there is none, and those runs are left out.
    fn object(&self) -> Option<(Api<DynamicObject>, String)> {
        None
    }
}
