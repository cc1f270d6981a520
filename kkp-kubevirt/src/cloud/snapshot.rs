//! What a pass knows of the stored objects when it decides.
//!
//! A failed read is part of it, since a failure on one object keeps no other from being written.

use kkp_core::Result;
use kkp_core::ensure::Desired;
use kube::api::DynamicObject;

use crate::csi::token::SeenAccount;
use crate::desired::objects::InfraObjects;

pub(super) type Stored = Result<Option<DynamicObject>>;
/// Objects of one kind; `None` if the kind is not installed.
pub(super) type Listed = Result<Option<Vec<DynamicObject>>>;

pub(super) struct Snapshot {
    pub(super) infra: InfraSnapshot,
    /// `None` unless VMI presets are wanted.
    pub(super) vmi_presets: Option<Result<VmiPresets>>,
    /// `None` if the CSI Secret is left to another program.
    pub(super) csi_secret: Option<Stored>,
    /// Whether any of it is from the watches, and may be a moment old.
    pub(super) is_cached: bool,
}

pub(super) enum SeenNamespace {
    Stored(Box<DynamicObject>),
    Missing,
    /// This pass has made it.
    JustCreated,
    /// A kubeconfig for namespaced mode need have no cluster-wide rights.
    Forbidden,
}

pub(super) struct InfraSnapshot {
    pub(super) namespace: SeenNamespace,
    pub(super) role: Stored,
    pub(super) binding: Stored,
    pub(super) account: Result<SeenAccount>,
    pub(super) policies: Result<Vec<DynamicObject>>,
    pub(super) instancetypes: Listed,
    pub(super) preferences: Listed,
    /// One for each desired volume.
    pub(super) volumes: Vec<Listed>,
}

impl InfraSnapshot {
    /// A namespace with nothing in it.
    pub(super) fn empty(namespace: SeenNamespace, desired: &InfraObjects) -> Self {
        let none = || Ok(Some(Vec::new()));
        Self {
            namespace,
            role: Ok(None),
            binding: Ok(None),
            account: Ok(SeenAccount::Missing { named_secret: None }),
            policies: Ok(Vec::new()),
            instancetypes: none(),
            preferences: none(),
            volumes: desired.volumes.iter().map(|_| none()).collect(),
        }
    }
}

pub(super) struct VmiPresets {
    /// They follow from the templates in the infra cluster.
    pub(super) desired: Vec<Desired>,
    pub(super) stored: Listed,
}
