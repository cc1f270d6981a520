//! The Preset kind.

use kkp_core::__private::model::{model, resource};
use kube::api::ObjectMeta;

model! {
    /// Credentials and settings for one or more providers, from which Clusters are made: `kubermatic.k8c.io/v1`,
    /// cluster-scoped. `Debug` shows which providers it has, and nothing inside them.
    ///
    /// ```
    /// use kkp_credentials::kkp_core::{Datacenter, cluster::CloudSpec};
    /// use kkp_credentials::{Cluster, Preset, PresetUser, serde_json::json};
    ///
    /// let preset = Preset::new("shared").with_provider("hetzner", json!({"token": "s3cret"}));
    /// let user = PresetUser::new("dev@example.com");
    /// assert_eq!(preset.providers_for(&user, "my-project", "fsn1"), ["hetzner"]);
    ///
    /// let mut cluster = Cluster::new("demo", "1.34.3", CloudSpec::new("fsn1", "hetzner", json!({})));
    /// preset.apply(&mut cluster, &user, &Datacenter::default())?;
    /// assert_eq!(cluster.spec.cloud.extra["hetzner"]["token"], "s3cret");
    /// # Ok::<(), kkp_credentials::Error>(())
    /// ```
    pub struct Preset {
        /// Standard object metadata.
        metadata: ObjectMeta = "metadata",
        /// Its content.
        spec: PresetSpec = "spec",
    }

    /// A Preset's `spec`. The providers' blocks are in `extra`.
    pub struct PresetSpec {
        /// Unset means true.
        enabled: Option<bool> = "enabled",
        /// The IDs of the projects that may use it. None means all.
        projects: Vec<String> = "projects",
        /// The addresses or domains of the users who may use it. None means all.
        required_emails: Vec<String> = "requiredEmails",
    }
}

resource!(Preset, "kubermatic.k8c.io", "v1", "Preset", "presets", ClusterResourceScope);

impl Preset {
    /// A Preset without providers, which everybody may use.
    pub fn new(name: impl Into<String>) -> Self {
        Self::named(name.into())
    }

    /// Adds or replaces the block of a provider.
    #[must_use]
    pub fn with_provider(mut self, provider: &str, block: serde_json::Value) -> Self {
        self.spec.extra.insert(provider.into(), block);
        self
    }
}
