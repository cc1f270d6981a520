//! The simulator's server, and the handle that a test steers it with.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use url::Url;

use super::catalog;
use super::routes::router;
use super::world::{EngineTiming, Fate, SimulatedVm, World};
use crate::error::{Context, Result};
use crate::proxy::server::Proxy;
use crate::servers::listener::Listener;
use crate::sync::lock;

/// An Anexia Engine on loopback HTTP, with one location, two VLANs and a few templates.
///
/// It is written from what Anexia's clients show of the Engine, and has **not been compared with the
/// live one**. It is meant to be no kinder: duplicate orders succeed, overlapping reservations get the
/// same address, replies have nulls and extra fields, search and addresses lag, and a VM with a lapsed
/// reservation or a `vmxnet3` interface stays pending for ever. Inject faults through its [`Proxy`].
///
/// ```
/// use kkp_testkit::AnexiaSimulator;
///
/// # #[tokio::main] async fn main() -> kkp_testkit::Result<()> {
/// let engine = AnexiaSimulator::start().await?;
/// engine.add_vm("123456-worker", &[]);
/// // Give `engine.url()` and `AnexiaSimulator::TOKEN` to the client under test.
/// assert_eq!(engine.vms()[0].name, "123456-worker");
/// # Ok(()) }
/// ```
///
/// Starting fails only if it cannot listen on loopback.
#[derive(Debug)]
pub struct AnexiaSimulator {
    world: Arc<Mutex<World>>,
    proxy: Proxy,
    _listener: Listener,
}

impl AnexiaSimulator {
    /// The one token that it accepts.
    pub const TOKEN: &str = catalog::TOKEN;
    /// The identifier of its location.
    pub const LOCATION: &str = catalog::LOCATION;
    /// The identifier of the VLAN that has both prefixes.
    pub const VLAN: &str = catalog::VLAN;
    /// The identifier of a VLAN without addresses.
    pub const BARE_VLAN: &str = catalog::BARE_VLAN;
    /// The identifier of the prefix `10.20.0.0/16`.
    pub const PREFIX_V4: &str = catalog::PREFIX_V4;
    /// The identifier of the prefix `2001:db8::/64`.
    pub const PREFIX_V6: &str = catalog::PREFIX_V6;
    /// The name of its templates, whose builds are `b9`, `b10` and `beta`.
    pub const TEMPLATE_NAME: &str = catalog::TEMPLATE_NAME;
    /// The identifier of build `b9`.
    pub const TEMPLATE: &str = catalog::TEMPLATE;

    /// Starts an empty Engine, which ends when this is dropped.
    pub async fn start() -> Result<Self> {
        let world = Arc::new(Mutex::new(World::new()));
        let served = world.clone();
        let listener = Listener::open(move |stream| {
            let world = served.clone();
            hyper::server::conn::http1::Builder::new().serve_connection(
                TokioIo::new(stream),
                service_fn(move |request| serve(world.clone(), request)),
            )
        })
        .await?;
        let url = format!("http://{}", listener.address).parse().to("form the simulator's URL")?;
        let proxy = Proxy::start(&url).await?;
        Ok(Self { world, proxy, _listener: listener })
    }

    /// The base URL to give to a client.
    pub fn url(&self) -> &Url {
        self.proxy.url()
    }

    /// The proxy that all requests pass: it counts them, delays them and injects faults.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// Changes how long things take.
    pub fn set_timing(&self, change: impl FnOnce(&mut EngineTiming)) {
        change(&mut lock(&self.world).timing);
    }

    /// Sets how many addresses each prefix has (60,000).
    pub fn set_pool_size(&self, addresses: u16) {
        lock(&self.world).pool_size = addresses;
    }

    /// Makes the next task fail. A failed order leaves no VM, and a failed deletion leaves the VM.
    pub fn fail_next_task(&self) {
        lock(&self.world).next_task = Fate::Fails;
    }

    /// Makes the next order fail late, leaving a half-built VM that the task names.
    pub fn fail_next_task_leaving_vm(&self) {
        lock(&self.world).next_task = Fate::FailsLeavingVm;
    }

    /// Ends every running task now, however long it was to take. One that can never end stays pending.
    pub fn finish_tasks(&self) {
        lock(&self.world).finish_tasks();
    }

    /// Forgets all tasks, which then answer 404. Their work goes on.
    pub fn forget_tasks(&self) {
        lock(&self.world).tasks.clear();
    }

    /// Adds a running VM of someone else's in [`VLAN`](Self::VLAN), and returns its identifier.
    pub fn add_vm(&self, full_name: &str, addresses: &[IpAddr]) -> String {
        lock(&self.world).add_foreign_vm(full_name, addresses)
    }

    /// Deletes a VM at once, as someone might in the Engine's interface.
    pub fn remove_vm(&self, id: &str) {
        lock(&self.world).vms.retain(|vm| vm.shown.id != id);
    }

    /// The VMs, in the order of their creation.
    pub fn vms(&self) -> Vec<SimulatedVm> {
        lock(&self.world).live_vms().map(|vm| vm.shown.clone()).collect()
    }
}

async fn serve(
    world: Arc<Mutex<World>>,
    request: http::Request<Incoming>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body
        .collect()
        .await
        .ok()
        .and_then(|body| serde_json::from_slice(&body.to_bytes()).ok())
        .unwrap_or_default();
    // A reservation is chosen from the state at its arrival and booked a moment later.
    let known_reservations = lock(&world).reservations_made;
    if head.uri.path().contains("/reserve/") {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let (status, reply) = router::answer(&mut lock(&world), &head, &body, known_reservations);
    let mut response = http::Response::new(Full::from(reply.to_string()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    Ok(response)
}
