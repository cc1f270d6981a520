//! An administrator's kubeconfig, with a client certificate from the cluster's own authority.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::__private::syntax::yaml;
use kkp_core::{Error, Result};
use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::store::Clientset;
use crate::model::Cluster;
use crate::pki;

/// How to make an administrator's kubeconfig.
#[derive(Clone, Debug)]
pub struct KubeconfigOptions {
    ttl: Duration,
    server: Option<String>,
}

impl Default for KubeconfigOptions {
    fn default() -> Self {
        Self { ttl: Duration::from_secs(18 * 3600), server: None }
    }
}

impl KubeconfigOptions {
    /// A certificate for 18 hours, and the server's name in the cluster's DNS zone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long the certificate lasts. Nothing can revoke it sooner but a rotation of the authority.
    #[must_use]
    pub fn with_ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// Gives the API server's `https` URL or host. A cluster with a load balancer or without DNS needs it,
    /// since only the cloud knows that address.
    #[must_use]
    pub fn with_server(mut self, server: impl Into<String>) -> Self {
        self.server = Some(server.into());
        self
    }
}

impl Clientset {
    /// A kubeconfig for the group `system:masters`, as `kops export kubeconfig --admin` gives. It writes nothing.
    ///
    /// A cluster without the keyset `kubernetes-ca` is `NotFound`. One whose address must be given is `Invalid`.
    pub async fn admin_kubeconfig(&self, name: &str, options: &KubeconfigOptions) -> Result<SecretString> {
        if options.ttl < Duration::from_secs(1) {
            return Err(Error::invalid("a kubeconfig must last at least a second"));
        }
        let cluster = self.get_cluster(name).await?;
        let server = server_url(&cluster, options.server.as_deref())?;
        let authority = self.keys(&cluster)?.get("kubernetes-ca").await?;
        let identity = pki::issue_admin(&authority, options.ttl).await?;

        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {
                "server": server,
                "tls-server-name": format!("api.internal.{name}"),
                "certificate-authority-data": BASE64_STANDARD.encode(authority.trust_bundle()),
            }}],
            "users": [{"name": name, "user": {
                "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
                "client-key-data": BASE64_STANDARD.encode(identity.key.expose_secret()),
            }}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        Ok(yaml::write(&kubeconfig).into())
    }
}

fn server_url(cluster: &Cluster, given: Option<&str>) -> Result<String> {
    let balancer = cluster.spec.extra.get("api").map_or(&Value::Null, |api| &api["loadBalancer"]);
    let host = match given.map(str::trim) {
        Some(server) => {
            let host = server.strip_prefix("https://").unwrap_or(server).trim_end_matches('/');
            if host.is_empty() || host.contains("://") || host.contains(char::is_whitespace) {
                return Err(Error::invalid("the server must be an https URL or a host"));
            }
            host.into()
        }
        None if !balancer.is_null() || cluster.spec.topology.dns.kind == "None" => {
            let name = cluster.name_any();
            return Err(Error::invalid(format!(
                "only the cloud knows the address of the API of cluster {name}: give its server"
            )));
        }
        None if cluster.spec.master_public_name.is_empty() => format!("api.{}", cluster.name_any()),
        None => cluster.spec.master_public_name.clone(),
    };
    // On port 443 such a balancer ends TLS itself, and would drop the client certificate.
    let ends_tls = balancer["class"] == "Network"
        && balancer["sslCertificate"].as_str().is_some_and(|arn| !arn.is_empty());
    let port = if ends_tls && !host.contains([':', '/']) { ":8443" } else { "" };
    Ok(format!("https://{host}{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_is_the_given_one_or_the_name_in_dns() {
        let with_certificate =
            json!({"api": {"loadBalancer": {"class": "Network", "sslCertificate": "arn"}}});
        for (spec, given, expected) in [
            (json!({}), None, Some("https://api.a.example.com")),
            (json!({"masterPublicName": "k8s.example.com"}), None, Some("https://k8s.example.com")),
            (json!({"topology": {"dns": {"type": "None"}}}), None, None),
            (json!({"api": {"loadBalancer": {}}}), None, None),
            (with_certificate.clone(), Some("lb.example.com"), Some("https://lb.example.com:8443")),
            (with_certificate, Some("https://lb.example.com:6443"), Some("https://lb.example.com:6443")),
            (json!({}), Some("http://lb.example.com"), None),
        ] {
            let cluster = Cluster::new("a.example.com", serde_json::from_value(spec.clone()).unwrap());
            assert_eq!(server_url(&cluster, given).ok().as_deref(), expected, "{spec}");
        }
    }
}
