//! Reads and writes kOps' four kinds as documents with an `apiVersion` and a `kind`.

use std::fmt::Debug;

use kkp_core::__private::model::Field;
use kkp_core::__private::syntax::yaml;
use kkp_core::{Error, ErrorKind, Result};
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cluster::Cluster;
use super::fields::{self, FieldType};
use super::instance_group::InstanceGroup;
use super::keyset::Keyset;
use super::ssh_credential::SshCredential;

const API_VERSION: &str = "kops.k8s.io/v1alpha2";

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
    /// The types of its fields, where kOps' table has them.
    const FIELDS: FieldType = FieldType::Object(&[]);

    /// How messages name it.
    fn subject(&self) -> String {
        format!("{} {}", Self::kind(&()), self.meta().name.as_deref().unwrap_or_default())
    }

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

    /// Like `decode`, for a value from a file. Checking and writing an object copies it several times, so one
    /// object may take only a part of its file's memory.
    fn decode_within(value: Value, limits: yaml::Limits) -> Result<Self> {
        let limit = limits.memory() / 8;
        if yaml::memory_of(&value) > limit {
            return Err(Error::invalid(format!(
                "it has so many nodes that they pass the limit of {} MiB of memory for one object, which grows with the size limit",
                limit >> 20
            )));
        }
        Self::decode(value)
    }

    /// With its type, even if it was built from `default()`.
    fn encode(&self) -> Value {
        let mut value = self.to_json();
        value["apiVersion"] = API_VERSION.into();
        value["kind"] = Self::kind(&()).into();
        value
    }
}

impl Document for Cluster {
    const FIELDS: FieldType = fields::CLUSTER;
}

impl Document for InstanceGroup {
    const FIELDS: FieldType = fields::INSTANCE_GROUP;
}

impl Document for Keyset {}
impl Document for SshCredential {}

/// Several YAML documents in one text, joined as kOps joins them.
pub(crate) fn to_yaml_documents(objects: &[Value]) -> String {
    objects.iter().map(yaml::write).collect::<Vec<_>>().join("\n---\n\n")
}
