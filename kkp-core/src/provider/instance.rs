//! A Machine's VM, as its provider reports it.

use crate::model::machine::MachineAddress;

/// A Machine's VM, as its provider sees it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Instance {
    /// Its state.
    pub status: InstanceStatus,
    /// The provider's identifier. It may be empty while the VM is being created or deleted.
    pub id: String,
    /// Its name at the provider.
    pub name: String,
    /// What the cloud controller manager puts in the Node's `spec.providerID`.
    pub provider_id: String,
    /// Its addresses, sorted by type and then address.
    pub addresses: Vec<MachineAddress>,
    /// Why it does not start, if the provider knows. A controller publishes that as a Warning event.
    pub problem: Option<String>,
}

/// The state of an [`Instance`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstanceStatus {
    /// It was ordered, or may have been, and is not there yet.
    Creating,
    /// It is powered on.
    Running,
    /// It is being deleted.
    Deleting,
    /// It exists in some other state, such as powered off.
    Unknown,
}

impl Instance {
    /// An instance of which only the state is known.
    pub fn new(status: InstanceStatus) -> Self {
        Self {
            status,
            id: String::new(),
            name: String::new(),
            provider_id: String::new(),
            addresses: Vec::new(),
            problem: None,
        }
    }

    /// Sets the identifier.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.id = id.into();
        self
    }

    /// Sets the name.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the provider ID.
    #[must_use]
    pub fn with_provider_id(mut self, provider_id: impl Into<String>) -> Self {
        self.provider_id = provider_id.into();
        self
    }

    /// Says why it does not start.
    #[must_use]
    pub fn with_problem(mut self, problem: impl Into<String>) -> Self {
        self.problem = Some(problem.into());
        self
    }

    /// Sets the addresses, sorted and without repeats.
    #[must_use]
    pub fn with_addresses(mut self, addresses: impl IntoIterator<Item = impl Into<MachineAddress>>) -> Self {
        self.addresses = addresses.into_iter().map(Into::into).collect();
        self.addresses.sort_by(|a, b| (&a.kind, &a.address).cmp(&(&b.kind, &b.address)));
        self.addresses.dedup();
        self
    }
}
