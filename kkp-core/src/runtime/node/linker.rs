//! Finds a Machine's Node among the watched ones, and writes the Machine's marks to it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, ListParams, PartialObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use super::marks::{belongs_to, marked_node};
use super::matching::fit;
use super::options::NodeOptions;
use super::seen::SeenNode;
use crate::api::conflict::{ConflictRetries, retry_on_conflict};
use crate::api::patch::conditional_diff;
use crate::api::request::{call, for_each_listed};
use crate::error::{Error, ErrorKind, Result, found};
use crate::model::carried::to_json;
use crate::model::machine::Machine;
use crate::provider::instance::Instance;
use crate::provider::wakeups::Wakeup;
use crate::runtime::{Cache, Dependency};
use crate::sync::lock;
use crate::syntax::names;

/// The VM of each Machine that waits for its Node, with the Machine's UID.
type Awaited = Mutex<HashMap<Wakeup, (String, Instance)>>;

pub(crate) struct Linker {
    client: Client,
    pub(crate) options: NodeOptions,
    pub(crate) nodes: Cache<SeenNode>,
    awaited: Arc<Awaited>,
}

/// What a Machine with this UID depends on, to be woken by its Node.
pub(crate) fn node_of(machine_uid: &str) -> Dependency {
    Dependency::custom("NodeOf", machine_uid)
}

pub(super) fn node_api(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<Node>(&()))
}

impl Linker {
    pub(crate) fn new(client: Client, options: NodeOptions) -> Self {
        let awaited = Arc::<Awaited>::default();
        let waiting = awaited.clone();
        let concerned = move |_, old: Option<&SeenNode>, new: Option<&SeenNode>| {
            let owners = [old, new].into_iter().flatten().filter_map(SeenNode::owner).map(node_of);
            let waiting = lock(&waiting);
            let fitting = waiting.values().filter(|(_, vm)| new.is_some_and(|node| fit(node, vm).is_some()));
            owners.chain(fitting.map(|(uid, _)| node_of(uid))).collect()
        };
        Self { client, options, nodes: Cache::new().with_wake_rule(concerned), awaited }
    }

    /// The Node that is the Machine's already.
    pub(crate) async fn linked(&self, machine: &Machine) -> Result<Option<SeenNode>> {
        let is_its = |node: &SeenNode| belongs_to(node, machine);
        let name =
            machine.status.node_ref.as_ref().map(|node| &node.name).filter(|name| names::is_subdomain(name));
        let named = name.and_then(|name| self.nodes.get(None, name)).filter(is_its);
        if let Some(node) = named.or_else(|| self.nodes.filter(is_its).pop()) {
            return Ok(Some(node));
        }
        // The watch may lag, and a link is dropped only on the server's word.
        let Some(name) = name else { return Ok(None) };
        Ok(self.read(name).await?.map(|node| SeenNode::from_json(&to_json(&node))).filter(is_its))
    }

    /// The Node that runs on this VM. If there is none yet, one that appears wakes the Machine.
    pub(crate) async fn find(&self, machine: &Machine, vm: &Instance) -> Result<Option<SeenNode>> {
        lock(&self.awaited).insert(Wakeup::of(machine), (machine.uid().unwrap_or_default(), vm.clone()));
        let mut fitting = self.nodes.filter(|node| fit(node, vm).is_some());
        let has_other_owner = |node: &SeenNode| node.owner().is_some() && !belongs_to(node, machine);
        if fitting.iter().any(has_other_owner) {
            let living = self.machine_uids().await?;
            fitting.retain(|node| {
                !has_other_owner(node) || node.owner().is_none_or(|owner| !living.contains(owner))
            });
        }
        Ok(fitting.into_iter().max_by_key(|node| fit(node, vm)))
    }

    pub(crate) fn stop_awaiting(&self, machine: &Wakeup) {
        lock(&self.awaited).remove(machine);
    }

    /// Gives the Node what it lacks of the Machine's marks, unless another Machine has claimed it meanwhile.
    pub(crate) async fn mark(
        &self,
        seen: &SeenNode,
        machine: &Machine,
        provider_id: Option<&str>,
    ) -> Result<()> {
        if marked_node(seen.json(), machine, provider_id) == *seen.json() {
            return Ok(());
        }
        let name = seen.name();
        let is_marked = retry_on_conflict!(ConflictRetries::at_most(5), async {
            let live = to_json(&self.read(name).await?);
            let now = SeenNode::from_json(&live);
            if now.uid() != seen.uid() || (now.owner() != seen.owner() && !belongs_to(&now, machine)) {
                return Ok(false);
            }
            if let Some(patch) = conditional_diff(&live, &marked_node(&live, machine, provider_id)) {
                let api = node_api(&self.client);
                call(
                    format!("update Node {name}"),
                    api.patch(name, &PatchParams::default(), &Patch::Merge(patch)),
                )
                .await?;
            }
            Ok(true)
        })?;
        if is_marked {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Conflict, format!("Node {name} has changed hands")))
        }
    }

    async fn read(&self, name: &str) -> Result<Option<DynamicObject>> {
        found(call(format!("read Node {name}"), node_api(&self.client).get(name)).await)
    }

    /// Those of other controllers too.
    async fn machine_uids(&self) -> Result<HashSet<String>> {
        let api = Api::<PartialObjectMeta<Machine>>::all(self.client.clone());
        let mut uids = HashSet::new();
        let note = |machine: PartialObjectMeta<Machine>| {
            uids.extend(machine.metadata.uid);
            Ok(())
        };
        for_each_listed("list Machines", &api, ListParams::default(), note).await?;
        Ok(uids)
    }
}
