//! kOps' `v1alpha2` objects. Commonly used fields are typed, and all others are carried in `extra`.
//!
//! On every back end, `metadata.resourceVersion` of an object that was read is what makes its update
//! conditional. It is never written to a file.

mod cluster;
mod instance_group;
mod keypair;
mod keyset;
mod private_key;

use std::fmt::Debug;

pub use cluster::{
    Cluster, ClusterSpec, DnsSpec, EtcdBackups, EtcdCluster, EtcdMember, FileAsset, Subnet, Topology,
};
pub use instance_group::{CLUSTER_LABEL, InstanceGroup, InstanceGroupSpec};
pub use keypair::Keypair;
pub use keyset::{Keyset, KeysetItem, KeysetSpec};
use kkp_core::__private::model::{Field, model, resource};
use kkp_core::__private::syntax::yaml;
use kkp_core::{Error, ErrorKind, Result};
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) const API_VERSION: &str = "kops.k8s.io/v1alpha2";

model! {
    /// A public SSH key for a cluster's nodes.
    pub struct SshCredential {
        /// Standard metadata. In a manifest, the label [`CLUSTER_LABEL`] names the cluster.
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

/// Writes an object as YAML in which Go sees the same values. A keyset's private keys are in it.
///
/// It fails only for a type that JSON cannot hold, which none of the SDK's is.
pub fn to_yaml(object: &impl Serialize) -> Result<String> {
    let value = serde_json::to_value(object)
        .map_err(|_| Error::invalid("the object cannot be written as JSON or YAML"))?;
    Ok(yaml::write(&value))
}

/// One of the four kinds.
pub(crate) trait Document:
    Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>
    + Field
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn decode(mut value: Value) -> Result<Self> {
        let kind = Self::kind(&());
        match value["apiVersion"].as_str() {
            _ if !value.is_object() => {
                return Err(Error::invalid(format!("it is not a {kind}, nor any object")));
            }
            Some(API_VERSION | "kops/v1alpha2") => value["apiVersion"] = API_VERSION.into(),
            Some("kops.k8s.io/v1alpha3" | "kops/v1alpha3") => {
                let advice = "to convert it, load it with `kops create -f` or `kops replace -f`, then export it with `kops get -o yaml`";
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("v1alpha3 is not supported, only v1alpha2: {advice}"),
                ));
            }
            _ => return Err(Error::invalid(format!("its apiVersion must be {API_VERSION}"))),
        }
        if value["kind"] == *kind {
            Ok(Self::from_json(value))
        } else {
            Err(Error::invalid(format!("its kind must be {kind}")))
        }
    }

    /// With its type, even if it was built from `default()`.
    fn encode(&self) -> Value {
        let mut value = self.to_json();
        (value["apiVersion"], value["kind"]) = (API_VERSION.into(), Self::kind(&()).into());
        value
    }
}

impl Document for Cluster {}
impl Document for InstanceGroup {}
impl Document for Keyset {}
impl Document for SshCredential {}
