//! One pass of the machine controller over a Machine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};

use super::hooks::{DeletionHook, UserDataSource};
use super::just_read::JustRead;
use crate::api::request::call;
use crate::api::updater::KubeUpdater;
use crate::error::{Error, ErrorKind, Result, TerminalReason, found};
use crate::model::finalizers;
use crate::model::machine::Machine;
use crate::provider::instance::{Instance, InstanceStatus};
use crate::provider::machine::{MachineContext, MachineProvider};
use crate::provider::progress::Progress;
use crate::runtime::{Next, Pass, Reconciler};
use crate::syntax::names;
use crate::syntax::size::clipped_note;

pub(super) const CONTROLLER_LABEL: &str = "machine.k8s.io/controller";
const INITIALIZERS: &str = "machine-controller.kubermatic.io/initializers";
const VM_FINALIZER: &str = "machine-delete-finalizer";
/// Only the Go controller adds this one.
const NODE_FINALIZER: &str = "machine-node-delete-finalizer";
const NODE_OWNER_LABEL: &str = "machine-controller/owned-by";
/// How often a running VM is looked at, to replace one that was deleted elsewhere.
const RESYNC: Duration = Duration::from_secs(600);

pub(super) struct MachineReconciler {
    pub(super) client: Client,
    pub(super) context: MachineContext,
    pub(super) name: String,
    pub(super) user_data: Arc<dyn UserDataSource>,
    pub(super) providers: BTreeMap<String, Arc<dyn MachineProvider>>,
    pub(super) hook: Option<Arc<dyn DeletionHook>>,
    pub(super) poll_interval: Duration,
}

impl MachineReconciler {
    fn waiting(&self, on: impl Into<String>) -> Next {
        Next::Waiting { on: on.into(), check_after: self.poll_interval }
    }

    /// The context for one call that follows the reading of this Machine at once.
    fn context_knowing(&self, machine: &Machine) -> MachineContext {
        let server = KubeUpdater::new(self.client.clone());
        MachineContext::detached(Arc::new(JustRead::new(server, machine)))
    }

    async fn edit(&self, machine: &Machine, change: impl FnMut(&mut Machine) + Send) -> Result<()> {
        found(self.context.updater().update(machine, change).await).map(drop)
    }

    async fn build(&self, provider: &dyn MachineProvider, machine: &Machine) -> Result<Next> {
        let mut guarded = machine.clone();
        finalizers::add(&mut guarded, VM_FINALIZER);
        let machine = &self.context.updater().save(machine, &guarded).await?;
        let instance = match provider.get(&self.context_knowing(machine), machine).await? {
            Some(instance) => instance,
            None => self.create(provider, machine).await?,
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
                Next::After(RESYNC.max(self.poll_interval))
            }
            _ if exists => self.waiting("the VM to run and show an address"),
            _ => self.waiting("the provider to finish with the VM"),
        })
    }

    async fn create(&self, provider: &dyn MachineProvider, machine: &Machine) -> Result<Instance> {
        match provider.validate(&self.context, machine).await {
            Err(error) if error.kind() == ErrorKind::Invalid && error.terminal_reason().is_none() => {
                return Err(error.with_terminal_reason(TerminalReason::InvalidConfiguration));
            }
            outcome => outcome?,
        }
        let user_data = self.user_data.user_data(&self.context, machine).await?;
        provider.create(&self.context, machine, &user_data).await
    }

    async fn record_terminal_error(&self, machine: &Machine, error: &Error) {
        let Some(reason) = error.terminal_reason() else { return };
        let message = format!("{error:#}");
        let record = |live: &mut Machine| {
            if live.has_writable_status() {
                live.status.error_reason = reason.to_string();
                live.status.error_message = clipped_note(&message).into();
            }
        };
        if let Err(unsaved) = self.edit(machine, record).await {
            tracing::warn!("{unsaved:#}");
        }
    }

    async fn delete(&self, provider: &dyn MachineProvider, machine: &Machine) -> Result<Next> {
        if finalizers::has(machine, VM_FINALIZER) {
            if let Some(hook) = &self.hook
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
        let api = Api::<Node>::all(self.client.clone());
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
impl Reconciler for MachineReconciler {
    type Object = Machine;

    fn takes(&self, machine: &Machine) -> bool {
        machine.labels().get(CONTROLLER_LABEL).map_or("", String::as_str) == self.name
            && machine.annotations().get(INITIALIZERS).is_none_or(String::is_empty)
            && self.providers.contains_key(machine.cloud_provider())
    }

    fn needs_pass(&self, old: &Machine, new: &Machine) -> bool {
        old.spec != new.spec
            || old.annotations() != new.annotations()
            || old.metadata.deletion_timestamp != new.metadata.deletion_timestamp
    }

    async fn reconcile(&self, cached: &Machine, _pass: &Pass) -> Result<Next> {
        let live = found(self.context.updater().refresh(cached).await)?.filter(|live| self.takes(live));
        let Some(machine) = live else { return Ok(Next::Idle) };
        let Some(provider) = self.providers.get(machine.cloud_provider()) else { return Ok(Next::Idle) };
        let result = match machine.metadata.deletion_timestamp {
            Some(_) => self.delete(&**provider, &machine).await,
            None => self.build(&**provider, &machine).await,
        };
        if let Err(error) = &result {
            self.record_terminal_error(&machine, error).await;
        }
        result
    }
}
