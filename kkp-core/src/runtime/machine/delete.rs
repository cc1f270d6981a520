//! Takes a deleted Machine apart: the pods, then the VM, then the Node.

use k8s_openapi::jiff::Timestamp;

use super::pass::{MachinePass, NODE_FINALIZER, VM_FINALIZER};
use crate::error::Result;
use crate::model::finalizers;
use crate::provider::progress::Progress;
use crate::runtime::node::delete::delete_nodes;
use crate::runtime::node::drain::Drain;
use crate::runtime::node::linker::Linker;
use crate::runtime::node::seen::SeenNode;

impl MachinePass<'_> {
    pub(super) async fn delete(&self) -> Result<Progress> {
        if finalizers::has(&self.machine(), VM_FINALIZER) {
            if let Some(linker) = self.linker {
                crate::__ready!(self.drain(linker).await?);
            }
            if let Some(hook) = &self.settings.hook {
                crate::__ready!(hook.before_delete(&self.asking_context(), &self.machine()).await?);
            }
            // Being done writes nothing that could conflict, so clean-up reads for itself.
            if let Progress::Waiting { on, .. } =
                self.provider.clean_up(&self.asking_context(), &self.machine()).await?
            {
                return Ok(Progress::waiting(on, self.settings.poll_interval));
            }
            self.edit(|live| finalizers::remove(live, VM_FINALIZER)).await?;
        }
        if finalizers::has(&self.machine(), NODE_FINALIZER) || self.linker.is_some() {
            delete_nodes(&self.settings.client, &self.machine()).await?;
            self.edit(|live| finalizers::remove(live, NODE_FINALIZER)).await?;
        }
        Ok(Progress::Done(()))
    }

    async fn drain(&self, linker: &Linker) -> Result<Progress> {
        let Some(node) = self.node_to_drain(linker).await? else { return Ok(Progress::Done(())) };
        let now = Timestamp::now();
        let deleted = self.machine().metadata.deletion_timestamp.map_or(now, |time| time.0);
        let no_room = || self.has_nowhere_to_go(linker, &node).then(|| "its pods have nowhere to go".into());
        if let Some(reason) = linker.options.reason_to_skip_drain(&node, deleted, now).or_else(no_room) {
            self.warn("DrainSkipped", format!("Node {} is not drained: {reason}", node.name()));
            return Ok(Progress::Done(()));
        }
        let drained = Drain::new(self.settings.client.clone()).step(node.name()).await?;
        if let Some(blocked) = drained.blocked {
            self.pass.warn(blocked);
        }
        Ok(match drained.progress {
            Progress::Waiting { on, check_after } => {
                Progress::waiting(on, check_after.min(self.settings.poll_interval))
            }
            done @ Progress::Done(()) => done,
        })
    }

    /// A Node that has joined since the last pass is linked now, or it would outlive its Machine.
    async fn node_to_drain(&self, linker: &Linker) -> Result<Option<SeenNode>> {
        let machine = self.machine();
        if let Some(node) = linker.linked(&machine).await? {
            return Ok(Some(node));
        }
        // Whatever is wrong with the VM is for clean-up to report.
        let Ok(Some(instance)) = self.provider.get(&self.context(), &machine).await else { return Ok(None) };
        let Some(node) = linker.find(&machine, &instance).await? else { return Ok(None) };
        self.link(linker, &node).await?;
        Ok(Some(node))
    }

    /// Whether no other Node takes pods, and none is on its way.
    fn has_nowhere_to_go(&self, linker: &Linker, node: &SeenNode) -> bool {
        let other_node = linker
            .nodes
            .find_map(|_, name, other| (name != node.name() && other.is_schedulable()).then_some(()));
        let coming = self.fleet.find_map(|_, _, machine| {
            (machine.status.node_ref.is_none() && machine.metadata.deletion_timestamp.is_none()).then_some(())
        });
        other_node.is_none() && coming.is_none()
    }
}
