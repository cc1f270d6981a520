//! The user data that operating-system-manager renders for a MachineDeployment.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, Resource, ResourceExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::hooks::UserDataSource;
use crate::api::request::call;
use crate::error::{Error, ErrorKind, Result, found};
use crate::model::machine::Machine;
use crate::provider::machine::{MachineContext, UserData};
use crate::provider::progress::Progress;
use crate::syntax::names;

const NAMESPACE: &str = "cloud-init-settings";
const KEY: &str = "cloud-config";
const SECRET_REVISION: &str = "k8c.io/machine-deployment-revision";
const SET_REVISION: &str = "machinedeployment.clusters.k8s.io/revision";
const RECHECK: Duration = Duration::from_secs(3);
/// What Go escapes in a query.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The [`UserDataSource`] that reads operating-system-manager's Secret for the Machine's MachineDeployment.
///
/// It waits while that Secret is missing, or is for another revision than the Machine's MachineSet. A Machine without
/// a MachineDeployment is `Invalid`. It needs `get` on MachineSets, and on Secrets in `cloud-init-settings`.
///
/// ```no_run
/// use kkp_core::runtime::{MachineController, NodeOptions, OsmUserData};
///
/// # fn build(client: kkp_core::kube::Client) -> MachineController {
/// MachineController::new(client.clone(), "kkp", OsmUserData::new(client)).with_nodes(NodeOptions::new())
/// # }
/// ```
#[derive(Clone)]
pub struct OsmUserData {
    client: Client,
}

impl OsmUserData {
    /// For the Machines in this client's cluster.
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    async fn machine_set(&self, machine: &Machine, namespace: &str) -> Result<DynamicObject> {
        let name = owner(machine, "MachineSet")?;
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.k8s.io", "v1alpha1", "MachineSet"));
        let api = Api::namespaced_with(self.client.clone(), namespace, &kind);
        call(format!("read MachineSet {namespace}/{name}"), api.get(name)).await
    }
}

#[async_trait]
impl UserDataSource for OsmUserData {
    async fn user_data(&self, context: &MachineContext, machine: &Machine) -> Result<UserData> {
        match self.user_data_or_wait(context, machine).await? {
            Progress::Done(user_data) => Ok(user_data),
            Progress::Waiting { on, .. } => {
                Err(Error::new(ErrorKind::Unavailable, format!("still waiting for {on}")))
            }
        }
    }

    async fn user_data_or_wait(
        &self,
        _context: &MachineContext,
        machine: &Machine,
    ) -> Result<Progress<UserData>> {
        let namespace = machine.namespace().unwrap_or_default();
        names::check_namespace(&namespace)?;
        let set = self.machine_set(machine, &namespace).await?;
        let name = format!("{}-{namespace}-bootstrap-config", owner(&set, "MachineDeployment")?);
        let secret = format!("Secret {NAMESPACE}/{name}");
        let api = Api::<Secret>::namespaced(self.client.clone(), NAMESPACE);
        let Some(stored) = found(call(format!("read {secret}"), api.get(&name)).await)? else {
            return Ok(Progress::waiting(format!("operating-system-manager to write {secret}"), RECHECK));
        };
        let wanted = set.annotations().get(SET_REVISION).map_or("", String::as_str);
        let present = stored.annotations().get(SECRET_REVISION).map_or("", String::as_str);
        if wanted != present {
            let on = format!(
                "{secret} to be for revision {wanted:?} of MachineSet {}, not {present:?}",
                set.name_any()
            );
            return Ok(Progress::waiting(on, RECHECK));
        }
        let template = stored.data.as_ref().and_then(|data| str::from_utf8(&data.get(KEY)?.0).ok());
        let template = template.filter(|text| !text.trim().is_empty());
        let template =
            template.ok_or_else(|| Error::invalid(format!("{secret} has no text in its key {KEY}")))?;
        Ok(Progress::Done(UserData::new(render(template, machine.node_name()))))
    }
}

fn owner<'a>(object: &'a impl Resource, kind: &str) -> Result<&'a str> {
    let Some(reference) = object.owner_references().iter().find(|owner| owner.kind == kind) else {
        let name = object.name_any();
        return Err(Error::invalid(format!(
            "no {kind} owns {name}, so operating-system-manager has no user data for it"
        )));
    };
    names::check_name(kind, &reference.name)?;
    Ok(&reference.name)
}

fn render(template: &str, node_name: &str) -> String {
    let escaped = utf8_percent_encode(node_name, RESERVED).to_string();
    let named = template.replace("<MACHINE_NAME>", node_name).replace("%3CMACHINE_NAME%3E", &escaped);
    let is_blank = |line: &str| line.trim_matches([' ', '\t']).is_empty();
    named.split('\n').map(|line| if is_blank(line) { "" } else { line }).collect::<Vec<_>>().join("\n")
}

impl fmt::Debug for OsmUserData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OsmUserData").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn the_name_is_filled_in_and_blank_lines_are_emptied() {
        for (template, expected) in [
            ("a: <MACHINE_NAME>\nb: <MACHINE_NAME>", "a: w-1.x/y\nb: w-1.x/y"),
            ("data:,%3CMACHINE_NAME%3E", "data:,w-1.x%2Fy"),
            ("a\n \t\n  b \n", "a\n\n  b \n"),
        ] {
            assert_eq!(render(template, "w-1.x/y"), expected);
        }
    }
}
