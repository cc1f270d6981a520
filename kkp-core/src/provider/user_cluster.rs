//! A tenant's cluster, as the providers of its Machines may see it.

use std::collections::BTreeMap;
use std::fmt;

use kube::Client;
use secrecy::SecretString;

use crate::model::cluster::Cluster;
use crate::model::seed::Datacenter;

/// A user cluster, with its own credentials and nothing else's. Providers for its Machines are made from it.
#[derive(Clone)]
pub struct UserCluster {
    client: Client,
    cluster: Cluster,
    datacenter: Option<Datacenter>,
    credentials: BTreeMap<String, SecretString>,
}

impl UserCluster {
    /// The user cluster that `cluster` describes, and that `client` reaches.
    pub fn new(client: Client, cluster: Cluster) -> Self {
        Self { client, cluster, datacenter: None, credentials: BTreeMap::new() }
    }

    /// Sets the Cluster's datacenter.
    #[must_use]
    pub fn with_datacenter(mut self, datacenter: Datacenter) -> Self {
        self.datacenter = Some(datacenter);
        self
    }

    /// Adds a key of the Cluster's Secret `cloud-credentials`.
    #[must_use]
    pub fn with_credential(mut self, key: impl Into<String>, value: impl Into<SecretString>) -> Self {
        self.credentials.insert(key.into(), value.into());
        self
    }

    /// The client of the user cluster. Its Machines' references resolve through it.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Its Cluster in the seed.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Its datacenter, if the Seed has that.
    pub fn datacenter(&self) -> Option<&Datacenter> {
        self.datacenter.as_ref()
    }

    /// A key of its credentials, if it is a Cluster of this provider. So no cloud is sent another's token.
    pub fn credential(&self, provider: &str, key: &str) -> Option<&SecretString> {
        let is_of_provider = self.cluster.spec.cloud.providers().any(|name| name == provider);
        self.credentials.get(key).filter(|_| is_of_provider)
    }
}

impl fmt::Debug for UserCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserCluster").field("name", &self.cluster.metadata.name).finish_non_exhaustive()
    }
}
