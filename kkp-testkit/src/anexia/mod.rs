//! A stateful imitation of the Anexia Engine.

mod routes;
mod world;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use url::Url;
use world::World;

use crate::error::Context;
use crate::serve::Listener;
use crate::{Proxy, Result, lock};

/// An Anexia Engine on loopback HTTP, with one location, two VLANs and a few templates.
///
/// It is written from what Anexia's clients show of the Engine, and has **not been compared with the
/// live one**. It is meant to be no kinder: duplicate orders succeed, overlapping reservations get the
/// same address, replies have nulls and extra fields, search and addresses lag, and a VM with a lapsed
/// reservation or a `vmxnet3` interface stays pending for ever. Inject faults through its [`Proxy`].
#[derive(Debug)]
pub struct AnexiaSimulator {
    world: Arc<Mutex<World>>,
    proxy: Proxy,
    _listener: Listener,
}

/// How long things take in the simulator. A change applies to what starts after it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EngineTiming {
    /// How long a task runs (100 ms).
    pub task: Duration,
    /// How long after its order a VM appears in searches (50 ms).
    pub search_lag: Duration,
    /// How long after its task a VM shows its addresses (50 ms).
    pub address_lag: Duration,
    /// The longest that a reservation lasts, whatever was asked for (30 min).
    pub reservation: Duration,
}

impl Default for EngineTiming {
    fn default() -> Self {
        let lag = Duration::from_millis(50);
        Self { task: lag * 2, search_lag: lag, address_lag: lag, reservation: Duration::from_secs(1800) }
    }
}

/// A VM that exists in the simulator, or is being built or deleted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SimulatedVm {
    /// Its identifier.
    pub id: String,
    /// `<customer number>-<hostname>`.
    pub name: String,
    /// The addresses that it was ordered with.
    pub addresses: Vec<IpAddr>,
    /// The body of its provision request.
    pub request: Value,
    /// The identifier of its template.
    pub template: String,
}

impl AnexiaSimulator {
    /// The one token that it accepts.
    pub const TOKEN: &str = "simulator-token";
    /// The identifier of its location.
    pub const LOCATION: &str = "10ca7100000000000000000000000001";
    /// The identifier of the VLAN that has both prefixes.
    pub const VLAN: &str = "b1a00000000000000000000000000001";
    /// The identifier of a VLAN without addresses.
    pub const BARE_VLAN: &str = "b1a00000000000000000000000000002";
    /// The identifier of the prefix `10.20.0.0/16`.
    pub const PREFIX_V4: &str = "cafe0000000000000000000000000004";
    /// The identifier of the prefix `2001:db8::/64`.
    pub const PREFIX_V6: &str = "cafe0000000000000000000000000006";
    /// The name of its templates, whose builds are `b9`, `b10` and `beta`.
    pub const TEMPLATE_NAME: &str = "Flatcar Linux Stable";
    /// The identifier of build `b9`.
    pub const TEMPLATE: &str = "f1a7ca20-0000-4000-8000-000000000009";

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
        let proxy =
            Proxy::start(&format!("http://{}", listener.address).parse().to("form the simulator's URL")?)
                .await?;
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
        lock(&self.world).next_task = world::Fate::Fails;
    }

    /// Makes the next order fail late, leaving a half-built VM that the task names.
    pub fn fail_next_task_leaving_vm(&self) {
        lock(&self.world).next_task = world::Fate::FailsLeavingVm;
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
    let arrived = lock(&world).reservations_made;
    if head.uri.path().contains("/reserve/") {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let (status, reply) = routes::answer(&mut lock(&world), &head, &body, arrived);
    let mut response = http::Response::new(Full::from(reply.to_string()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    Ok(response)
}
