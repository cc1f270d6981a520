//! The machine controller's settings, and what it watches.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{Api, Client};

use super::census::Census;
use super::hooks::{DeletionHook, UserDataSource};
use super::memory::Memory;
use super::reconciler::MachineReconciler;
use super::settings::{CONTROLLER_LABEL, Settings};
use crate::error::{Error, Result};
use crate::model::carried::to_json;
use crate::model::machine::Machine;
use crate::provider::machine::{MachineContext, MachineProvider};
use crate::provider::wakeups::Wakeups;
use crate::runtime::node::linker::Linker;
use crate::runtime::node::options::NodeOptions;
use crate::runtime::node::seen::SeenNode;
use crate::runtime::{Cache, Controller, ControllerOptions};
use crate::syntax::names;

/// How long a shutdown waits for a provider's [hold](MachineContext::hold_shutdown).
const LONGEST_HOLD: Duration = Duration::from_secs(150);

/// Drives [`MachineProvider`]s for the Machines that carry its name, in all namespaces.
///
/// It adds `machine-delete-finalizer`, creates the VM, writes addresses and terminal errors to the
/// status, and deletes the VM with the Machine. A terminal error stays until a VM exists.
///
/// It links and drains Nodes only [on request](Self::with_nodes). Otherwise it deletes a Node only for a Machine that
/// has `machine-node-delete-finalizer` already.
///
/// ```no_run
/// use kkp_core::machine::UserData;
/// use kkp_core::runtime::MachineController;
///
/// # async fn run(client: kkp_core::kube::Client, provider: impl kkp_core::MachineProvider + 'static) -> kkp_core::Result<()> {
/// # let sigterm = async {};
/// let first_boot = UserData::new("#cloud-config");
/// MachineController::new(client, "kkp", first_boot).with_provider(provider).run(sigterm).await
/// # }
/// ```
#[derive(Clone)]
pub struct MachineController {
    settings: Settings,
    pub(crate) nodes: Option<NodeOptions>,
    options: ControllerOptions,
}

impl MachineController {
    /// A controller for the Machines whose label `machine.k8s.io/controller` equals `name`.
    ///
    /// Never share a name with a running Go controller: each VM would be built twice. The Go
    /// controller's default name is the empty one, which takes the Machines without that label.
    pub fn new(client: Client, name: impl Into<String>, user_data: impl UserDataSource + 'static) -> Self {
        let settings = Settings {
            client,
            name: name.into(),
            user_data: Arc::new(user_data),
            providers: BTreeMap::new(),
            hook: None,
            poll_interval: Duration::from_secs(10),
        };
        Self { settings, nodes: None, options: ControllerOptions::new() }
    }

    /// Registers a provider, in place of any of the same name. Machines of others only get an event.
    #[must_use]
    pub fn with_provider(mut self, provider: impl MachineProvider + 'static) -> Self {
        self.settings.providers.insert(provider.name().into(), Arc::new(provider));
        self
    }

    /// Also manages the Machines' Nodes: links each, copies labels, annotations and taints to it, and on deletion
    /// drains it before the VM goes and deletes it after. While a Node is Ready, its provider is not polled.
    ///
    /// That needs the rights of a [`Drain`](crate::runtime::Drain), `list`, `watch` and `delete` on Nodes, and `create`
    /// on events of the core group. A join time-out needs `delete` on Machines.
    #[must_use]
    pub fn with_nodes(mut self, options: NodeOptions) -> Self {
        self.nodes = Some(options);
        self
    }

    /// Sets the hook that runs before a VM is deleted.
    #[must_use]
    pub fn with_deletion_hook(mut self, hook: impl DeletionHook + 'static) -> Self {
        self.settings.hook = Some(Arc::new(hook));
        self
    }

    /// Sets how often a VM is looked at while it is being built or deleted (10 s).
    #[must_use]
    pub fn with_poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll_interval = interval.max(Duration::from_millis(10));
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
        let wakeups = Wakeups::new();
        let context = MachineContext::new(self.settings.client.clone()).with_wake_handle(wakeups.handle());
        let fleet = Cache::new();
        let controller = self.controller(&context, wakeups, &fleet)?;
        let census =
            Census { settings: &self.settings, context: &context, fleet: &fleet, counts: Arc::default() };
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.options.metrics {
            metrics.add_machines(&census.counts);
        }
        let counting =
            async { if self.keeps_fleet() { census.run().await } else { std::future::pending().await } };

        let shutdown = shutdown.shared();
        let grace_period = async {
            shutdown.clone().await;
            // Asking for the gate refuses new holds at once, and getting it means that the others have ended.
            let (_closed, ()) = futures::join!(
                context.shutdown_gate.write(),
                tokio::time::sleep(self.options.shutdown_grace)
            );
        };
        let running = Box::pin(controller.run(shutdown.clone()));
        match select(running, select(pin!(grace_period), pin!(counting))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Ok(()),
        }
    }

    fn keeps_fleet(&self) -> bool {
        #[cfg(feature = "metrics")]
        if self.options.metrics.is_some() {
            return true;
        }
        self.nodes.is_some()
    }

    fn selection(&self) -> Result<Config> {
        match self.settings.name.as_str() {
            "" => Ok(Config::default()),
            name if names::is_label_value(name) => {
                Ok(Config::default().labels(&format!("{CONTROLLER_LABEL}={name}")))
            }
            name => {
                Err(Error::invalid(format!("the machine controller's name {name:?} is not a label value")))
            }
        }
    }

    fn controller(
        &self,
        context: &MachineContext,
        wakeups: Wakeups,
        fleet: &Cache<Arc<Machine>>,
    ) -> Result<Controller<MachineReconciler>> {
        let client = &self.settings.client;
        let linker = self.nodes.clone().map(|options| Linker::new(client.clone(), options));
        let nodes = linker.as_ref().map(|linker| linker.nodes.clone());
        let memory = Arc::new(Memory::default());
        let reconciler = MachineReconciler {
            settings: self.settings.clone(),
            context: context.clone(),
            linker,
            fleet: fleet.clone(),
            memory: memory.clone(),
        };
        let woken = wakeups.map(move |machine| {
            memory.wake(&machine);
            ObjectRef::new(&machine.name).within(&machine.namespace.unwrap_or_default())
        });
        let grace = self.options.shutdown_grace.max(LONGEST_HOLD);
        let mut controller = Controller::new("machine", Api::all(client.clone()), reconciler)
            .with_event_source("kkp-machine-controller")
            .with_waiting_events(nodes.is_some())
            .with_core_events(nodes.is_some())
            .with_config(self.selection()?)
            .with_wakeups(woken)
            .with_options(self.options.clone().with_shutdown_grace(grace));
        if self.keeps_fleet() {
            controller = controller.caches_own(fleet, |machine| Arc::new(machine.clone()));
        }
        if let Some(nodes) = nodes {
            let summarize = |node: &Node| SeenNode::from_json(&to_json(node));
            controller = controller.caches(&nodes, Api::all(client.clone()), Config::default(), summarize);
        }
        Ok(controller)
    }
}

impl fmt::Debug for MachineController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MachineController")
            .field("name", &self.settings.name)
            .field("providers", &self.settings.providers.keys())
            .finish_non_exhaustive()
    }
}
