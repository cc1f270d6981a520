//! The client for one infra cluster.

use std::fmt;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kkp_core::__private::api::{DEFAULT_TIMEOUT, call_within};
use kkp_core::__private::syntax::names;
use kkp_core::Result;
use kkp_core::ensure::Ensurer;
use kkp_core::kubeconfig::Connection;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};

/// How many objects of one kind a pass reads or writes at once.
pub(crate) const PARALLEL_REQUESTS: usize = 8;

/// A client for the cluster that runs KubeVirt, or for any cluster to issue token kubeconfigs on.
///
/// It makes no discovery requests. Clones share their connections.
///
/// ```no_run
/// use kkp_kubevirt::resources::DataVolume;
/// use kkp_kubevirt::{InfraClient, KubeconfigLoader};
///
/// # async fn run(kubeconfig: &str) -> kkp_kubevirt::Result<()> {
/// let infra = InfraClient::new(KubeconfigLoader::untrusted().load(kubeconfig)?).await?;
/// let volume = infra.api::<DataVolume>("cluster-demo")?.get("base").await?;
/// println!("{}", volume.status.phase);
/// # Ok(()) }
/// ```
///
/// A server that is down or slow is `Unavailable`, and credentials that it refuses are `Denied`.
#[derive(Clone)]
pub struct InfraClient {
    client: Client,
    pub(crate) connection: Connection,
    pub(crate) timeout: Duration,
}

impl InfraClient {
    /// Builds a client from a loaded kubeconfig. This makes no request.
    pub async fn new(connection: Connection) -> Result<Self> {
        Ok(Self { client: connection.client().await?, connection, timeout: DEFAULT_TIMEOUT })
    }

    /// Sets the deadline of each request that this crate makes, and of the wait for a token (30 s).
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The client underneath. Calls that you make on it have no deadline and no retry.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The API of one kind, such as those in [`resources`](crate::resources), in a namespace whose name
    /// is checked first.
    pub fn api<K>(&self, namespace: &str) -> Result<Api<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        names::check_namespace(namespace)?;
        Ok(Api::namespaced(self.client.clone(), namespace))
    }

    pub(crate) fn ensurer(&self) -> Ensurer {
        Ensurer::new(self.client.clone()).with_timeout(self.timeout)
    }

    pub(crate) fn dynamic_api(&self, namespace: &str, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, resource)
    }

    pub(crate) async fn call<T>(
        &self,
        action: impl fmt::Display,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        call_within(self.timeout, action, request).await
    }
}

impl fmt::Debug for InfraClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InfraClient").field("server", &self.connection.server()).finish_non_exhaustive()
    }
}
