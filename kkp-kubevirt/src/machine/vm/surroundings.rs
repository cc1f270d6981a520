//! What a VM depends on besides its Machine.

use std::collections::{BTreeMap, BTreeSet};

/// What the provider looks up before it builds a VM. For a preview, the namespace is enough.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Surroundings {
    /// The infra namespace.
    pub namespace: String,
    /// The MachineDeployment that owns the Machine's MachineSet.
    pub machine_deployment: Option<String>,
    /// Whether the instancetype is the cluster-wide one, because the namespace has none of that name.
    pub has_cluster_instancetype: bool,
    /// The region and zone labels that the primary disk's storage class allows.
    pub topology: BTreeMap<String, String>,
    /// The storage classes whose StorageProfile offers `ReadWriteMany`.
    pub shareable_classes: BTreeSet<String>,
}

impl Surroundings {
    /// A namespace of which nothing else is known.
    pub fn new(namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }
}
