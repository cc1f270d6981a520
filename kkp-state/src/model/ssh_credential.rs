//! The SSHCredential kind.

use kkp_core::__private::model::{model, resource};
use kube::api::ObjectMeta;

model! {
    /// A public SSH key for a cluster's nodes.
    pub struct SshCredential {
        /// Standard metadata. In a manifest, the label [`CLUSTER_LABEL`](super::CLUSTER_LABEL) names the cluster.
        metadata: ObjectMeta = "metadata",
        /// The key.
        spec: SshCredentialSpec = "spec",
    }

    /// The key of an [`SshCredential`].
    pub struct SshCredentialSpec {
        /// An `authorized_keys` line.
        public_key: String = "publicKey",
    }
}

resource!(
    SshCredential,
    "kops.k8s.io",
    "v1alpha2",
    "SSHCredential",
    "sshcredentials",
    NamespaceResourceScope
);

impl SshCredential {
    /// A credential named `admin`, as all of kOps' are.
    pub fn new(public_key: impl Into<String>) -> Self {
        Self::named("admin".into()).with_spec(SshCredentialSpec::default().with_public_key(public_key))
    }
}
