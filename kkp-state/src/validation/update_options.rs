//! What the rules for an update know of the running cluster.

/// What is known of the running cluster when its spec is updated. It is only consulted, never stored.
#[derive(Clone, Debug, Default)]
pub struct UpdateOptions {
    pub(crate) running_etcd_clusters: Vec<String>,
}

impl UpdateOptions {
    /// Nothing is known to run.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names an etcd cluster that runs. Its image, and its members' instance groups, may then not change.
    #[must_use]
    pub fn with_running_etcd_cluster(mut self, name: impl Into<String>) -> Self {
        self.running_etcd_clusters.push(name.into());
        self
    }
}
