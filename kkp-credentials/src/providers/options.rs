//! What a caller can say about the credentials that it wants.

use kkp_core::Datacenter;

/// What credentials are wanted for. It matters to OpenStack and vSphere only.
#[derive(Clone, Debug, Default)]
pub struct ResolveOptions {
    pub(crate) generated_config: bool,
    pub(crate) datacenter: Option<Datacenter>,
}

impl ResolveOptions {
    /// For calls to the provider's API. This is the default.
    pub fn api_calls() -> Self {
        Self::default()
    }

    /// For the configuration that is handed to components of the user cluster.
    pub fn generated_config() -> Self {
        Self { generated_config: true, datacenter: None }
    }

    /// The Cluster's datacenter, whose vSphere management user comes first for API calls.
    #[must_use]
    pub fn with_datacenter(mut self, datacenter: Datacenter) -> Self {
        self.datacenter = Some(datacenter);
        self
    }
}
