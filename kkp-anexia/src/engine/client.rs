//! One typed call for each of the Engine's endpoints.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, TryStreamExt, stream};
use kkp_core::__private::api::within;
use kkp_core::{Error, ErrorKind, Result};
use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{Call, Repeat};
use super::config::EngineConfig;
use super::ids::{AddressId, LocationId, TaskId, VlanId, VmId};
use super::replies::{
    Address, DiskType, HARMLESS_ERROR, Location, PoolAddress, PowerState, PowerTask, Task, TaskState,
    Template, Vlan, VmInfo, VmSummary,
};
use super::requests::{PowerAction, ProvisionRequest, ReserveRequest};
use super::templates;
use super::transport::{Transport, checked_token};

const VSPHERE: &str = "api/vsphere/v1";
const PROVISIONING: &str = "api/vsphere/v1/provisioning";
const MOST_BARE_PAGES: u32 = 100;
const IPAM: &str = "api/ipam/v1";

/// Typed calls to the Engine under one token. Clones share their connections.
///
/// Reads are repeated, with back-off, after a transport error, 409, 429 or 5xx. Reserving, deleting and
/// powering are repeated only after 409 or 429, which say that nothing was done. Provisioning never is.
/// No redirect is followed.
///
/// ```no_run
/// use kkp_anexia::futures::TryStreamExt;
/// use kkp_anexia::{EngineClient, EngineConfig, Result};
///
/// async fn list_workers(token: String) -> Result<()> {
///     let engine = EngineClient::new(token, EngineConfig::new())?;
///     let mut workers = engine.search_vms("%-worker-%");
///     while let Some(vm) = workers.try_next().await? {
///         println!("{} is in {}", vm.name, vm.location_code);
///     }
///     Ok(())
/// }
/// ```
///
/// # Errors
///
/// - `Invalid`: the request is incomplete, or the Engine refused its content.
/// - `Denied`: the Engine refused the token.
/// - `NotFound`: the VM, task, template or address does not exist.
/// - `Unavailable`: there was no usable reply, so a write may have happened all the same.
/// - `Failed`: a task that was waited for failed.
#[derive(Clone)]
pub struct EngineClient {
    transport: Arc<Transport>,
    token: SecretString,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default)]
    total_pages: u32,
    #[serde(default)]
    data: Vec<T>,
}

/// A position in a list that comes in pages.
struct Pager {
    client: EngineClient,
    call: Call,
    /// `None` after the last page.
    next_page: Option<u32>,
}

impl Pager {
    /// The items of the next page, and the position after it.
    async fn read_next<T: DeserializeOwned>(mut self) -> Result<Option<(Vec<T>, Self)>> {
        let Some(number) = self.next_page else { return Ok(None) };
        let call = self.call.clone().query("page", &number.to_string()).query("limit", "100");
        let mut reply: Value = self.client.send(call).await?;
        // Some endpoints wrap the page in another object.
        if reply["data"].is_object() {
            reply = reply["data"].take();
        }
        let page: Page<T> = self.call.decode(reply)?;
        let has_more = number < page.total_pages && !page.data.is_empty();
        self.next_page = has_more.then(|| number + 1);
        Ok(Some((page.data, self)))
    }
}

impl EngineClient {
    /// A client with this token. White space around the token is ignored. This makes no request.
    pub fn new(token: impl Into<SecretString>, config: EngineConfig) -> Result<Self> {
        Self::on(Arc::new(Transport::new(config)?), &token.into())
    }

    pub(crate) fn on(transport: Arc<Transport>, token: &SecretString) -> Result<Self> {
        Ok(Self { transport, token: checked_token(token)? })
    }

    async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let reply = self.transport.send(&call, &self.token).await?;
        call.decode(reply)
    }

    fn pages<T: DeserializeOwned + Send + 'static>(
        &self,
        call: Call,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin + use<T> {
        let first = Pager { client: self.clone(), call, next_page: Some(1) };
        let pages = stream::try_unfold(first, Pager::read_next::<T>);
        Box::pin(pages.map_ok(|items| stream::iter(items.into_iter().map(Ok))).try_flatten())
    }

    /// The locations, or the one with a code such as `ANX04`.
    pub fn locations(
        &self,
        code: Option<&str>,
    ) -> impl Stream<Item = Result<Location>> + Send + Unpin + use<> {
        self.pages(
            Call::get("list locations", PROVISIONING, &["location.json"])
                .query("location_code", code.unwrap_or_default()),
        )
    }

    /// The VLANs, or those that match a search text.
    pub fn vlans(&self, search: Option<&str>) -> impl Stream<Item = Result<Vlan>> + Send + Unpin + use<> {
        self.pages(
            Call::get("list VLANs", "api/vlan/v1", &["vlan.json"])
                .query("search", search.unwrap_or_default()),
        )
    }

    /// One VLAN, with the details that a list leaves out.
    pub async fn vlan(&self, vlan: &VlanId) -> Result<Vlan> {
        self.send(Call::get(format!("read VLAN {vlan}"), "api/vlan/v1", &["vlan.json", vlan.as_str()])).await
    }

    /// The disk types of a location.
    pub async fn disk_types(&self, location: &LocationId) -> Result<Vec<DiskType>> {
        let call = Call::get("list disk types", PROVISIONING, &["disk_type.json", location.as_str()])
            .query("limit", "100");
        let mut all: Vec<DiskType> = Vec::new();
        // The pages are bare lists without a count, so the first that brings nothing new is the end.
        for number in 1..=MOST_BARE_PAGES {
            let mut page: Vec<DiskType> = self.send(call.clone().query("page", &number.to_string())).await?;
            page.retain(|kind| !all.contains(kind));
            if page.is_empty() {
                break;
            }
            all.extend(page);
        }
        Ok(all)
    }

    /// The templates of a location. The Engine cannot page them, so at most 1,000 are returned.
    pub async fn templates(&self, location: &LocationId) -> Result<Vec<Template>> {
        let call =
            Call::get("list templates", PROVISIONING, &["templates.json", location.as_str(), "templates"]);
        self.send(call.query("page", "1").query("limit", "1000")).await
    }

    /// The template of exactly this name and build. No build, or `latest`, means the highest number.
    pub async fn find_template(
        &self,
        location: &LocationId,
        name: &str,
        build: Option<&str>,
    ) -> Result<Template> {
        templates::choose(&self.templates(location).await?, location, name, build).cloned()
    }

    /// The addresses of a VLAN that are free now. This reserves nothing: never build a VM on one.
    pub fn free_addresses(
        &self,
        location: &LocationId,
        vlan: &VlanId,
    ) -> impl Stream<Item = Result<PoolAddress>> + Send + Unpin + use<> {
        self.pages(Call::get(
            "list free addresses",
            PROVISIONING,
            &["ips.json", location.as_str(), vlan.as_str()],
        ))
    }

    /// Reserves addresses. An empty result means that the pool is full.
    ///
    /// A client and its clones make one such call at a time in each VLAN, since two at once may get the same address.
    pub async fn reserve_addresses(&self, request: &ReserveRequest) -> Result<Vec<PoolAddress>> {
        let call = Call::get("reserve an address", IPAM, &["address", "reserve", "ip", "count.json"]);
        let call = call.write(Method::POST, Some(request.body()?), Repeat::IfRefused);
        let _turn = self.transport.turns.to_reserve_in(&request.vlan).await;
        Ok(self.send::<Page<PoolAddress>>(call).await?.data)
    }

    /// One address.
    pub async fn address(&self, address: &AddressId) -> Result<Address> {
        self.send(Call::get(format!("read address {address}"), IPAM, &["address.json", address.as_str()]))
            .await
    }

    /// Deletes an address. A reservation cannot be deleted: it lapses.
    pub async fn delete_address(&self, address: &AddressId) -> Result<()> {
        let call = Call::get(format!("delete address {address}"), IPAM, &["address.json", address.as_str()]);
        self.send::<Value>(call.write(Method::DELETE, None, Repeat::IfRefused).ignoring_reply())
            .await
            .map(drop)
    }

    /// Orders a VM, and returns the task that builds it.
    ///
    /// The Engine may build the VM although this fails with [`ErrorKind::Unavailable`], and it takes
    /// duplicates. So search before you call again, as the machine provider does.
    pub async fn provision(&self, request: &ProvisionRequest) -> Result<TaskId> {
        let path = ["vm.json", request.location.as_str(), "templates", request.template.as_str()];
        let call = Call::get(format!("provision VM {}", request.hostname), PROVISIONING, &path);
        let call = call.write(Method::POST, Some(request.body()?), Repeat::Never);
        let reply: Task = self.send(call.clone()).await?;
        // With a task, the order stands whatever the errors say.
        if reply.id.is_empty() && !reply.errors.is_empty() {
            let errors = call.discreet(&reply.errors.join("; "), &self.token);
            return Err(Error::invalid(format!(
                "cannot provision VM {}: the Engine refused: {errors}",
                request.hostname
            )));
        }
        let task = call.task_in(reply)?;
        self.transport.scripts.remember(&task, call.script.as_deref().unwrap_or_default());
        Ok(task)
    }

    /// Whether the Engine wants no call with this token for now.
    pub(crate) fn is_paused(&self) -> bool {
        !self.transport.turns.pause_left(&self.token).is_zero()
    }

    /// Fails while the Engine wants a long pause, and waits out a short one.
    pub(crate) async fn sit_out_pause(&self) -> Result<()> {
        self.transport.sit_out_pause(&self.token).await
    }

    /// Starts to delete a VM now, and returns the task that does it. A VM that is gone is `NotFound`.
    pub async fn deprovision(&self, vm: &VmId) -> Result<TaskId> {
        self.delete_vm(vm, "false").await
    }

    /// Like [`deprovision`](Self::deprovision), but the Engine waits 24 hours first.
    pub async fn deprovision_delayed(&self, vm: &VmId) -> Result<TaskId> {
        self.delete_vm(vm, "true").await
    }

    async fn delete_vm(&self, vm: &VmId, delayed: &str) -> Result<TaskId> {
        let call = Call::get(format!("deprovision VM {vm}"), PROVISIONING, &["vm.json", vm.as_str()])
            .query("delayed", delayed);
        let call = call.write(Method::DELETE, None, Repeat::IfRefused);
        call.task_in(self.send(call.clone()).await?)
    }

    /// The progress of a task that builds or deletes a VM.
    pub async fn task(&self, task: &TaskId) -> Result<Task> {
        let mut call =
            Call::get(format!("read task {task}"), PROVISIONING, &["progress.json", task.as_str()]);
        call.script = self.transport.scripts.of(task);
        let mut reading: Task = self.send(call.clone()).await?;
        for error in reading.errors.iter_mut().filter(|error| *error != HARMLESS_ERROR) {
            *error = call.discreet(error, &self.token);
        }
        if reading.state() == TaskState::Done {
            self.transport.scripts.forget(task);
        }
        Ok(reading)
    }

    /// Polls a task until it is done, and shows each reading to `on_progress`.
    ///
    /// A task that fails is [`ErrorKind::Failed`]; one that outlasts `timeout` is `Unavailable`.
    pub async fn wait_for_task(
        &self,
        task: &TaskId,
        poll_interval: Duration,
        timeout: Duration,
        mut on_progress: impl FnMut(&Task) + Send,
    ) -> Result<Task> {
        let poll = async {
            loop {
                let reading = self.task(task).await?;
                on_progress(&reading);
                match reading.state() {
                    TaskState::Running => tokio::time::sleep(poll_interval).await,
                    TaskState::Done => return Ok(reading),
                    TaskState::Failed | TaskState::Cancelled => return Err(reading.failure(task)),
                }
            }
        };
        within(timeout, poll).await.map_err(|_| {
            Error::new(ErrorKind::Unavailable, format!("task {task} is not done after {timeout:?}"))
        })?
    }

    /// A VM. It is `NotFound` from the moment that its deletion starts.
    pub async fn vm(&self, vm: &VmId) -> Result<VmInfo> {
        self.send(Call::get(format!("read VM {vm}"), VSPHERE, &["info.json", vm.as_str(), "info"])).await
    }

    /// The VMs whose name matches a pattern, in which `%` is any text and `_` any character.
    ///
    /// A name is `<customer number>-<hostname>` and need not be unique. New VMs appear late.
    pub fn search_vms(&self, pattern: &str) -> impl Stream<Item = Result<VmSummary>> + Send + Unpin + use<> {
        let pattern = if pattern.is_empty() { "%" } else { pattern };
        self.pages(Call::get("search for VMs", VSPHERE, &["search", "by_name.json"]).query("name", pattern))
    }

    /// Whether a VM is powered on.
    pub async fn power_state(&self, vm: &VmId) -> Result<PowerState> {
        self.send(Call::get(
            format!("read the power state of VM {vm}"),
            VSPHERE,
            &["powercontrol.json", vm.as_str(), "info"],
        ))
        .await
    }

    /// Starts a change of a VM's power state. Anexia's own client calls this endpoint broken.
    ///
    /// A reply that has an `error` is [`ErrorKind::Failed`].
    pub async fn set_power(&self, vm: &VmId, action: PowerAction) -> Result<PowerTask> {
        let call = Call::get(
            format!("change the power of VM {vm}"),
            VSPHERE,
            &["powercontrol.json", vm.as_str(), action.segment()],
        );
        let call = call.write(Method::PUT, Some(json!({})), Repeat::IfRefused);
        let task: PowerTask = self.send(call.clone()).await?;
        if task.error.is_empty() {
            return Ok(task);
        }
        Err(Error::new(
            ErrorKind::Failed,
            format!("cannot {}: {}", call.action, call.discreet(&task.error, &self.token)),
        ))
    }

    /// The progress of a change of power state.
    pub async fn power_task(&self, vm: &VmId, task: &TaskId) -> Result<PowerTask> {
        let path = ["powercontrol.json", vm.as_str(), "tasks", task.as_str(), "info"];
        self.send(Call::get(format!("read power task {task}"), VSPHERE, &path)).await
    }
}

impl fmt::Debug for EngineClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineClient")
            .field("base_url", &self.transport.base.as_str())
            .finish_non_exhaustive()
    }
}
