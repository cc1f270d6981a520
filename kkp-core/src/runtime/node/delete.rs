//! Deletes a Machine's Nodes, and no namesake of them.

use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, ListParams, PartialObjectMeta, Preconditions};
use kube::{Api, Client, ResourceExt};

use super::marks::belongs_to;
use super::seen::{OWNER_LABEL, SeenNode};
use crate::api::request::call;
use crate::error::{Result, found};
use crate::model::carried::to_json;
use crate::model::machine::Machine;
use crate::syntax::names;

/// It needs only `list` and `delete`.
pub(crate) async fn delete_nodes(client: &Client, machine: &Machine) -> Result<()> {
    let api = Api::<PartialObjectMeta<Node>>::all(client.clone());
    let owned = ListParams::default().labels(&format!("{OWNER_LABEL}={}", machine.uid().unwrap_or_default()));
    let mut nodes = call("list Nodes", api.list(&owned)).await?.items;
    if let Some(linked) = machine.status.node_ref.as_ref().map(|node| &node.name)
        && names::is_subdomain(linked)
        && nodes.iter().all(|node| node.name_any() != *linked)
    {
        let named = ListParams::default().fields(&format!("metadata.name={linked}"));
        nodes.extend(call("list Nodes", api.list(&named)).await?.items);
    }
    for node in nodes.iter().filter(|node| belongs_to(&SeenNode::from_json(&to_json(node)), machine)) {
        let name = node.name_any();
        let same_node =
            DeleteParams::default().preconditions(Preconditions { uid: node.uid(), resource_version: None });
        found(
            call(format!("delete Node {name}"), Api::<Node>::all(client.clone()).delete(&name, &same_node))
                .await,
        )?;
    }
    Ok(())
}
