//! The machine controller's settings, and what it watches.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Config;
use kube::{Api, Client};

use super::hooks::{DeletionHook, UserDataSource};
use super::reconciler::{CONTROLLER_LABEL, MachineReconciler};
use crate::error::{Error, Result};
use crate::provider::machine::{MachineContext, MachineProvider};
use crate::runtime::{Controller, ControllerOptions};
use crate::syntax::names;

/// Drives [`MachineProvider`]s for the Machines that carry its name, in all namespaces.
///
/// It adds `machine-delete-finalizer`, creates the VM, writes addresses and terminal errors to the
/// status, and deletes the VM with the Machine. A terminal error stays until a VM exists.
///
/// It does **not drain Nodes**: do that in a [`DeletionHook`]. It deletes a Node only for a Machine that
/// the Go controller left `machine-node-delete-finalizer` on.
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
        let reconciler = MachineReconciler {
            client: self.client.clone(),
            context: MachineContext::new(self.client.clone()),
            name: self.name.clone(),
            user_data: self.user_data.clone(),
            providers: self.providers.clone(),
            hook: self.hook.clone(),
            poll_interval: self.poll_interval,
        };
        Controller::new("machine", Api::all(self.client.clone()), reconciler)
            .with_event_source("kkp-machine-controller")
            .with_waiting_events(false)
            .with_config(config)
            .with_options(self.options.clone())
            .run(shutdown)
            .await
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
