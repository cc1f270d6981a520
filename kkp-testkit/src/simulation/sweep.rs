//! The sweep: a clean run, and then one run for each mishap that it allows.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::mishap::Mishap;
use super::run::Run;
use super::scenario::Scenario;
use crate::error::{Error, Result};
use crate::proxy::requests::Request;

/// Shows that a controller survives a crash at every step.
///
/// It records the writes of a clean run. For each write, it then makes three runs: the controller crashes before it,
/// crashes after it, and loses its reply. In further runs every watch lags, or the [object](Scenario::object) is deleted
/// and made again while the controller is away. Each run must end in the clean run's outcome, and then be quiet.
///
/// ```
/// use kkp_testkit::k8s_openapi::api::core::v1::ConfigMap;
/// use kkp_testkit::kube::{Api, api::Patch, api::PatchParams};
/// use kkp_testkit::serde_json::{Value, json};
/// use kkp_testkit::{Access, ControlPlane, Proxy, Scenario, Sweep};
///
/// struct Greeting { name: String, proxy: Proxy, proxied: Access, direct: Api<ConfigMap> }
///
/// impl Scenario for Greeting {
///     fn proxies(&self) -> Vec<&Proxy> {
///         vec![&self.proxy]
///     }
///
///     // Yours would be `Controller::new(…).run(pending())`, with the proxied client.
///     fn controller(&self) -> impl Future + Send + 'static {
///         let maps = Api::<ConfigMap>::default_namespaced(self.proxied.client().unwrap());
///         let name = self.name.clone();
///         let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"say": "hello"}});
///         let wanted = Patch::Apply(map);
///         async move { while maps.patch(&name, &PatchParams::apply("me"), &wanted).await.is_err() {} }
///     }
///
///     async fn outcome(&self) -> Option<Value> {
///         Some(json!(self.direct.get(&self.name).await.ok()?.data))
///     }
/// }
///
/// # #[tokio::main] async fn main() -> kkp_testkit::Result<()> {
/// let plane = ControlPlane::start().await?;
/// let set_up = async |name| {
///     let (proxy, proxied) = plane.proxy().await.unwrap();
///     Greeting { name, proxy, proxied, direct: Api::default_namespaced(plane.client().unwrap()) }
/// };
/// let swept = Sweep::new("greeting").run(set_up).await?;
/// assert_eq!((swept.outcome, swept.mishaps), (json!({"say": "hello"}), 3));
/// # Ok(()) }
/// ```
///
/// The error names the first run that failed, its mishap and its write. A run has 90 seconds to end.
#[derive(Clone, Debug)]
pub struct Sweep {
    name: String,
    concurrency: usize,
    quiet_period: Duration,
}

/// What a [`Sweep`] that passed has seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Swept {
    /// What every run ended in, with `NAME` for the run's name. Check that it is right.
    pub outcome: Value,
    /// In how many runs the mishap happened.
    pub mishaps: usize,
}

impl Sweep {
    /// A sweep whose runs are named `NAME-000`, `NAME-001` and so on.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), concurrency: 4, quiet_period: Duration::from_secs(1) }
    }

    /// Sets how many runs go on at once (4).
    #[must_use]
    pub fn with_concurrency(mut self, runs: usize) -> Self {
        self.concurrency = runs.max(1);
        self
    }

    /// Sets for how long a controller must make no request but watches to count as quiet (1 s).
    #[must_use]
    pub fn with_quiet_period(mut self, period: Duration) -> Self {
        self.quiet_period = period;
        self
    }

    /// Makes all runs. `set_up` is given each run's name, to keep its objects apart from the others'.
    pub async fn run<S: Scenario>(&self, set_up: impl AsyncFn(String) -> S) -> Result<Swept> {
        let prepare = async |number: usize| {
            let name = format!("{}-{number:03}", self.name);
            Run::new(set_up(name.clone()).await, name, self.quiet_period)
        };

        let mut clean = prepare(0).await;
        let outcome =
            clean.undisturbed().await.map_err(|error| Error::new(format!("the clean run: {error}")))?;
        let writes = clean.writes();
        let counts: Vec<_> = writes.iter().map(Vec::len).collect();
        let mishaps = Mishap::all(&counts, clean.scenario.object().is_some());
        drop(clean);

        let disturb = async |(mishap, number): (Mishap, usize)| {
            let ended = prepare(number).await.disturbed(mishap, &outcome).await;
            ended.map_err(|error| Error::new(format!("run {number}, {}: {error}", describe(mishap, &writes))))
        };
        let runs = stream::iter(mishaps.into_iter().zip(1..)).map(&disturb);
        let happened: Vec<bool> = runs.buffer_unordered(self.concurrency).try_collect().await?;
        Ok(Swept { outcome, mishaps: happened.into_iter().map(usize::from).sum() })
    }
}

fn describe(mishap: Mishap, writes: &[Vec<Request>]) -> String {
    match mishap.write().and_then(|write| writes.get(write.proxy)?.get(write.earlier)) {
        Some(request) => format!("{mishap:?}, which in the clean run is {request:?}"),
        None => format!("{mishap:?}"),
    }
}
