//! What the machine controller's setters set.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::{Client, ResourceExt};

use super::hooks::{DeletionHook, UserDataSource};
use crate::model::machine::Machine;
use crate::provider::machine::MachineProvider;

pub(super) const CONTROLLER_LABEL: &str = "machine.k8s.io/controller";

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) client: Client,
    pub(super) name: String,
    pub(super) user_data: Arc<dyn UserDataSource>,
    pub(super) providers: BTreeMap<String, Arc<dyn MachineProvider>>,
    pub(super) hook: Option<Arc<dyn DeletionHook>>,
    pub(super) poll_interval: Duration,
}

impl Settings {
    pub(super) fn is_named_by(&self, machine: &Machine) -> bool {
        machine.labels().get(CONTROLLER_LABEL).map_or("", String::as_str) == self.name
    }
}
