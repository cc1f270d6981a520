use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, ListParams};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use super::ControllerOptions;
use super::events::clipped;
use super::just_read::JustRead;
use super::skeleton::{Next, Reconciler, digest, drive};
use crate::error::found;
use crate::machine::{InstanceStatus, MachineContext, TerminalReason, UserData};
use crate::model::to_json;
use crate::remote::call;
use crate::{Error, ErrorKind, KubeUpdater, Machine, MachineProvider, Progress, Result, finalizers, names};

const CONTROLLER_LABEL: &str = "machine.k8s.io/controller";
const INITIALIZERS: &str = "machine-controller.kubermatic.io/initializers";
const VM_FINALIZER: &str = "machine-delete-finalizer";
/// Only the Go controller adds this one.
const NODE_FINALIZER: &str = "machine-node-delete-finalizer";
const NODE_OWNER_LABEL: &str = "machine-controller/owned-by";
/// How often a running VM is looked at, to replace one that was deleted elsewhere.
const RESYNC: Duration = Duration::from_secs(600);

/// Supplies what a Machine's VM runs at first boot. A fixed [`UserData`] is such a source.
#[async_trait]
pub trait UserDataSource: Send + Sync {
    /// The user data for this Machine. It is asked for just before each attempt to create the VM.
    async fn user_data(&self, context: &MachineContext, machine: &Machine) -> Result<UserData>;
}

#[async_trait]
impl UserDataSource for UserData {
    async fn user_data(&self, _context: &MachineContext, _machine: &Machine) -> Result<UserData> {
        Ok(self.clone())
    }
}

/// Can hold a Machine's deletion, for instance until its Node is drained.
#[async_trait]
pub trait DeletionHook: Send + Sync {
    /// Runs before every clean-up pass. While it waits or fails, the VM is left alone.
    async fn before_delete(&self, context: &MachineContext, machine: &Machine) -> Result<Progress>;
}

/// Drives [`MachineProvider`]s for the Machines that carry its name, in all namespaces.
///
/// It adds `machine-delete-finalizer`, creates the VM, writes addresses and terminal errors to the
/// status, and deletes the VM with the Machine. A terminal error stays until a VM exists.
///
/// It does **not drain Nodes**: do that in a [`DeletionHook`]. It deletes a Node only for a Machine that
/// the Go controller left `machine-node-delete-finalizer` on.
#[derive(Clone)]
pub struct MachineController {
    client: Client,
    name: String,
    user_data: Arc<dyn UserDataSource>,
    providers: BTreeMap<String, Arc<dyn MachineProvider>>,
    hook: Option<Arc<dyn DeletionHook>>,
    poll_interval: Duration,
    options: ControllerOptions,
}

impl MachineController {
    /// A controller for the Machines whose label `machine.k8s.io/controller` equals `name`.
    ///
    /// Never share a name with a running Go controller: each VM would be built twice. The Go
    /// controller's default name is the empty one, which takes the Machines without that label.
    pub fn new(client: Client, name: impl Into<String>, user_data: impl UserDataSource + 'static) -> Self {
        Self {
            client,
            name: name.into(),
            user_data: Arc::new(user_data),
            providers: BTreeMap::new(),
            hook: None,
            poll_interval: Duration::from_secs(10),
            options: ControllerOptions::new(),
        }
    }

    /// Registers a provider, in place of any of the same name. Machines of others are left alone.
    #[must_use]
    pub fn with_provider(mut self, provider: impl MachineProvider + 'static) -> Self {
        self.providers.insert(provider.name().into(), Arc::new(provider));
        self
    }

    /// Sets the hook that runs before a VM is deleted.
    #[must_use]
    pub fn with_deletion_hook(mut self, hook: impl DeletionHook + 'static) -> Self {
        self.hook = Some(Arc::new(hook));
        self
    }

    /// Sets how often a VM is looked at while it is being built or deleted (10 s).
    #[must_use]
    pub fn with_poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval.max(Duration::from_millis(10));
        self
    }

    /// Sets the options. The worker name has no bearing on Machines.
    #[must_use]
    pub fn with_options(mut self, options: ControllerOptions) -> Self {
        self.options = options;
        self
    }

    /// Runs until `shutdown` resolves and the running passes have ended. Only a name that is no label
    /// value is an error: whatever else fails is logged and retried.
    pub async fn run(&self, shutdown: impl Future<Output = ()> + Send) -> Result<()> {
        let mut config = Config::default();
        if !self.name.is_empty() {
            if !names::is_label_value(&self.name) {
                return Err(Error::invalid(format!(
                    "the machine controller's name {:?} is not a label value",
                    self.name
                )));
            }
            config = config.labels(&format!("{CONTROLLER_LABEL}={}", self.name));
        }
        let reconciler =
            Machines { settings: self.clone(), context: MachineContext::new(self.client.clone()) };
        drive(reconciler, (Api::all(self.client.clone()), config), Vec::new(), &self.options, shutdown).await;
        Ok(())
    }
}

struct Machines {
    settings: MachineController,
    context: MachineContext,
}

impl Machines {
    fn waiting(&self, on: impl Into<String>) -> Next {
        Next::Waiting { on: on.into(), check_after: self.settings.poll_interval }
    }

    /// The context for one call that follows the reading of this Machine at once.
    fn context_knowing(&self, machine: &Machine) -> MachineContext {
        let server = KubeUpdater::new(self.settings.client.clone());
        MachineContext::detached(Arc::new(JustRead::new(server, machine)))
    }

    async fn edit(&self, machine: &Machine, change: impl FnMut(&mut Machine) + Send) -> Result<()> {
        found(self.context.updater().update(machine, change).await).map(drop)
    }

    async fn build(&self, provider: &dyn MachineProvider, machine: &Machine) -> Result<Next> {
        let (context, mut guarded) = (&self.context, machine.clone());
        finalizers::add(&mut guarded, VM_FINALIZER);
        let machine = &context.updater().save(machine, &guarded).await?;
        let instance = if let Some(instance) = provider.get(&self.context_knowing(machine), machine).await? {
            instance
        } else {
            provider.validate(context, machine).await.map_err(|error| {
                match (error.kind(), error.terminal_reason()) {
                    (ErrorKind::Invalid, None) => {
                        error.with_terminal_reason(TerminalReason::InvalidConfiguration)
                    }
                    _ => error,
                }
            })?;
            provider
                .create(context, machine, &self.settings.user_data.user_data(context, machine).await?)
                .await?
        };
        let exists = !matches!(instance.status, InstanceStatus::Creating | InstanceStatus::Deleting);
        let has_error = !machine.status.error_reason.is_empty() || !machine.status.error_message.is_empty();
        if machine.status.addresses != instance.addresses || (exists && has_error) {
            self.edit(machine, |live| {
                live.status.addresses.clone_from(&instance.addresses);
                if exists {
                    live.status.error_reason.clear();
                    live.status.error_message.clear();
                }
            })
            .await?;
        }
        Ok(match instance.status {
            InstanceStatus::Running if !instance.addresses.is_empty() => {
                Next::After(RESYNC.max(self.settings.poll_interval))
            }
            _ if exists => self.waiting("the VM to run and show an address"),
            _ => self.waiting("the provider to finish with the VM"),
        })
    }

    async fn delete(&self, provider: &dyn MachineProvider, machine: &Machine) -> Result<Next> {
        if finalizers::has(machine, VM_FINALIZER) {
            if let Some(hook) = &self.settings.hook
                && let Progress::Waiting { on, check_after } =
                    hook.before_delete(&self.context, machine).await?
            {
                return Ok(Next::Waiting { on, check_after });
            }
            // Being done writes nothing that could conflict, so clean-up reads for itself.
            if let Progress::Waiting { on, .. } = provider.clean_up(&self.context, machine).await? {
                return Ok(self.waiting(on));
            }
            self.edit(machine, |live| finalizers::remove(live, VM_FINALIZER)).await?;
        }
        if finalizers::has(machine, NODE_FINALIZER) {
            self.delete_nodes(machine).await?;
            self.edit(machine, |live| finalizers::remove(live, NODE_FINALIZER)).await?;
        }
        Ok(Next::Idle)
    }

    async fn delete_nodes(&self, machine: &Machine) -> Result<()> {
        let api = Api::<Node>::all(self.settings.client.clone());
        let nodes = if let Some(node) =
            machine.status.node_ref.as_ref().filter(|node| names::is_subdomain(&node.name))
        {
            vec![node.name.clone()]
        } else {
            let owned = ListParams::default()
                .labels(&format!("{NODE_OWNER_LABEL}={}", machine.uid().unwrap_or_default()));
            call("list Nodes", api.list_metadata(&owned)).await?.iter().map(ResourceExt::name_any).collect()
        };
        for node in nodes {
            found(call(format!("delete Node {node}"), api.delete(&node, &DeleteParams::default())).await)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Reconciler for Machines {
    type Object = Machine;
    const NAME: &'static str = "machine";
    const REPORTER: &'static str = "kkp-machine-controller";

    fn takes(&self, machine: &Machine) -> bool {
        machine.labels().get(CONTROLLER_LABEL).map_or("", String::as_str) == self.settings.name
            && machine.annotations().get(INITIALIZERS).is_none_or(String::is_empty)
            && self.settings.providers.contains_key(machine.cloud_provider())
    }

    fn fingerprint(&self, machine: &Machine) -> u64 {
        digest((to_json(&machine.spec), machine.annotations(), machine.metadata.deletion_timestamp.is_some()))
    }

    async fn reconcile(&self, cached: &Machine) -> Result<Next> {
        let live = found(self.context.updater().refresh(cached).await)?.filter(|live| self.takes(live));
        let Some((provider, machine)) =
            live.and_then(|live| Some((self.settings.providers.get(live.cloud_provider())?, live)))
        else {
            return Ok(Next::Idle);
        };
        let result = match machine.metadata.deletion_timestamp {
            Some(_) => self.delete(&**provider, &machine).await,
            None => self.build(&**provider, &machine).await,
        };
        if let Err(error) = &result
            && let Some(reason) = error.terminal_reason()
        {
            let message = format!("{error:#}");
            // A status of the wrong type is carried as it is: writing ours would destroy it.
            let record = |live: &mut Machine| {
                if live.extra.get("status").is_none_or(|status| status.is_null() || status.is_object()) {
                    (live.status.error_reason, live.status.error_message) =
                        (reason.to_string(), clipped(&message).into());
                }
            };
            if let Err(unsaved) = self.edit(&machine, record).await {
                tracing::warn!("{unsaved:#}");
            }
        }
        result
    }
}

impl fmt::Debug for MachineController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MachineController")
            .field("name", &self.name)
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}
