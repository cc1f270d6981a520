//! The cloud provider, which only checks the token.

use async_trait::async_trait;
use kkp_core::cluster::CredentialsReference;
use kkp_core::{CloudContext, CloudProvider, Cluster, Error, Result};
use kkp_credentials::__private::Rotations;
use kkp_credentials::CredentialResolver;
use kkp_credentials::providers::AnexiaCredentials;
use kube::ResourceExt;
use secrecy::ExposeSecret;

/// The Anexia [`CloudProvider`]. A Cluster needs no infrastructure there, so it only checks that the
/// token resolves. It never calls the Engine.
#[derive(Clone, Debug)]
pub struct AnexiaCloudProvider {
    credentials: CredentialResolver,
    rotations: Rotations,
}

impl AnexiaCloudProvider {
    /// A provider that finds tokens through a [`CredentialResolver`] or any secret source.
    pub fn new(credentials: impl Into<CredentialResolver>) -> Self {
        Self { credentials: credentials.into(), rotations: Rotations::default() }
    }
}

#[async_trait]
impl CloudProvider for AnexiaCloudProvider {
    fn name(&self) -> &'static str {
        "anexia"
    }

    async fn validate(&self, context: &CloudContext, cluster: &Cluster) -> Result<()> {
        self.rotations.follow(&self.credentials, context, cluster);
        let credentials = AnexiaCredentials::try_from(self.credentials.resolve(cluster).await?)?;
        if credentials.token.expose_secret().trim().is_empty() {
            return Err(Error::invalid(format!(
                "the Anexia token of Cluster {} is empty",
                cluster.name_any()
            )));
        }
        Ok(())
    }

    fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        self.credentials.secrets(cluster)
    }

    fn forget(&self, cluster: &str) {
        self.rotations.forget(cluster);
    }
}
