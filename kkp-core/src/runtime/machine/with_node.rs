//! The life of a Machine whose Node is managed: waiting for it, linking it, and keeping the two in step.

use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};

use super::build::is_reachable;
use super::pass::MachinePass;
use crate::api::request::call;
use crate::error::{Result, found};
use crate::model::machine::Machine;
use crate::provider::instance::Instance;
use crate::provider::progress::Progress;
use crate::provider::wakeups::Wakeup;
use crate::runtime::Next;
use crate::runtime::node::delete::delete_nodes;
use crate::runtime::node::linker::Linker;
use crate::runtime::node::marks::{has_been_ready, own_provider_id, record_node};
use crate::runtime::node::seen::SeenNode;
use crate::syntax::digest::digest;

/// The watch brings the Node at once. This only keeps an eye on the VM meanwhile.
const JOIN_RECHECK: Duration = Duration::from_secs(60);

impl MachinePass<'_> {
    pub(super) async fn live_with_node(&self, linker: &Linker, is_confirmed: bool) -> Result<Next> {
        if let Some(node) = linker.linked(&self.machine()).await? {
            self.warn_of_changed_spec();
            self.link(linker, &node).await?;
            return if node.is_ready() {
                self.while_ready(&node).await
            } else {
                self.while_not_ready(linker, &node).await
            };
        }
        self.edit_status(|live| live.status.node_ref = None).await?;
        let instance = match self.ensure_vm(is_confirmed).await? {
            Progress::Done(instance) => instance,
            Progress::Waiting { on, check_after } => return Ok(Next::Waiting { on, check_after }),
        };
        self.warn_of_changed_spec();
        match linker.find(&self.machine(), &instance).await? {
            Some(node) => {
                self.link(linker, &node).await?;
                Ok(if node.is_ready() { Next::Idle } else { self.waiting_for_readiness(&node) })
            }
            None => self.await_node(linker, &instance).await,
        }
    }

    /// The Node is marked first, so that it is found again after a crash.
    pub(super) async fn link(&self, linker: &Linker, node: &SeenNode) -> Result<()> {
        let machine = self.machine();
        let provider_id = own_provider_id(&machine).filter(|_| !linker.options.has_cloud_controller);
        linker.mark(node, &machine, provider_id.as_deref().filter(|_| node.is_ready())).await?;
        linker.stop_awaiting(&Wakeup::of(&machine));
        self.edit_status(|live| {
            record_node(live, node);
            if node.is_ready() {
                live.status.error_reason.clear();
                live.status.error_message.clear();
            }
            if let Some(provider_id) = provider_id.as_ref().filter(|_| live.spec.provider_id.is_empty()) {
                live.spec.provider_id.clone_from(provider_id);
            }
        })
        .await
    }

    /// The provider is asked only if it has news, or the Node shows an address that the Machine lacks.
    ///
    /// The Node's own word is not copied, since certificates are approved by the Machine's addresses.
    async fn while_ready(&self, node: &SeenNode) -> Result<Next> {
        let known = self.machine().status.addresses;
        let is_unknown = |address: &&str| {
            address.parse::<IpAddr>().is_ok() && known.iter().all(|own| own.address != *address)
        };
        let unknown: Vec<_> = node.addresses().filter(is_unknown).collect();
        let news = Some(digest(&unknown));
        let has_news = self.notes(|notes| {
            notes.stalled_since = None;
            notes.is_woken || (!unknown.is_empty() && notes.checked_addresses != news)
        });
        if has_news {
            self.look_at_vm().await?;
            self.notes(|notes| notes.checked_addresses = news);
        }
        Ok(Next::Idle)
    }

    async fn while_not_ready(&self, linker: &Linker, node: &SeenNode) -> Result<Next> {
        let name = node.name();
        if self.look_at_vm().await?.is_none() {
            self.warn(
                "VMLost",
                format!("the VM is gone, and is built anew once its Node {name} is gone too"),
            );
            if !linker.options.has_cloud_controller {
                delete_nodes(&self.settings.client, &self.machine()).await?;
            }
            return Ok(self.waiting_ever_longer(format!("Node {name} to be deleted")));
        }
        if node.is_shut_down() && self.provider.replaces_shut_down_vms() {
            self.warn(
                "VMShutDown",
                format!("the VM of Node {name} has shut down, and is deleted to be built anew"),
            );
            drop(self.provider.clean_up(&self.asking_context(), &self.machine()).await?);
            return Ok(self.waiting("the VM to be deleted"));
        }
        Ok(self.waiting_for_readiness(node))
    }

    fn waiting_for_readiness(&self, node: &SeenNode) -> Next {
        self.waiting_ever_longer(format!("Node {} to be Ready", node.name()))
    }

    async fn await_node(&self, linker: &Linker, instance: &Instance) -> Result<Next> {
        let machine = self.machine();
        let has_address = !instance.addresses.is_empty();
        let left =
            linker.options.join_timeout.and_then(|timeout| time_to_join(&machine, timeout, Timestamp::now()));
        if has_address && left == Some(Duration::ZERO) {
            self.warn(
                "JoinTimeout",
                "no Node has joined in time, so the Machine is deleted for its MachineSet to replace",
            );
            return self.delete_machine(&machine).await.map(|()| Next::Idle);
        }
        if !is_reachable(instance) {
            return Ok(self.next_for(instance));
        }
        self.notes(|notes| notes.stalled_since = None);
        Ok(Next::waiting("the VM to join as a Node", left.unwrap_or(JOIN_RECHECK).min(JOIN_RECHECK)))
    }

    async fn delete_machine(&self, machine: &Machine) -> Result<()> {
        let api = Api::<Machine>::namespaced(
            self.settings.client.clone(),
            &machine.namespace().unwrap_or_default(),
        );
        let unchanged = Preconditions { uid: machine.uid(), resource_version: machine.resource_version() };
        let params = DeleteParams::default().preconditions(unchanged);
        found(call("delete the Machine", api.delete(&machine.name_any(), &params)).await).map(drop)
    }
}

/// `None` for a Machine that nothing would replace, or that has joined before.
fn time_to_join(machine: &Machine, timeout: Duration, now: Timestamp) -> Option<Duration> {
    let is_replaceable = machine.owner_references().iter().any(|owner| owner.kind == "MachineSet");
    let age = Duration::try_from(now.duration_since(machine.creation_timestamp()?.0)).unwrap_or_default();
    (is_replaceable && !has_been_ready(machine)).then(|| timeout.saturating_sub(age))
}
