//! Parses and prints the files that `kops create -f` takes.

use std::fmt;
use std::path::Path;

use kkp_core::__private::syntax::size;
use kkp_core::__private::syntax::yaml::{self, Limits};
use kkp_core::{Error, ErrorKind, Result, Warning};
use serde_json::Value;

use crate::model::{Cluster, Document, InstanceGroup, SshCredential, to_yaml_documents};
use crate::vfs::VfsContext;

/// The objects of a file for `kops create -f`, by kind and in the file's order.
///
/// Malformed YAML is `Invalid`. `v1alpha3`, or a kind of kOps' other than these three, is `Unsupported`.
///
/// ```
/// use kkp_state::Manifest;
///
/// let manifest = Manifest::parse(
///     "
/// apiVersion: kops.k8s.io/v1alpha2
/// kind: InstanceGroup
/// metadata: {name: nodes, labels: {kops.k8s.io/cluster: shop.example.com}}
/// spec: {role: Node, maxSize: 3}
/// ",
/// )?;
/// assert_eq!(manifest.instance_groups[0].spec.max_size, Some(3));
/// # Ok::<(), kkp_state::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Manifest {
    /// Its clusters.
    pub clusters: Vec<Cluster>,
    /// Its instance groups, each of which names its cluster in a label.
    pub instance_groups: Vec<InstanceGroup>,
    /// Its SSH keys, likewise.
    pub ssh_credentials: Vec<SshCredential>,
    /// Objects that are not kOps'. They become the addons of the file's one cluster.
    pub addons: Vec<Value>,
    /// What was wrong with the text.
    pub(super) syntax_warnings: Vec<Warning>,
}

impl Manifest {
    /// Reads YAML documents or JSON, within the default limits. A list stands for its items.
    ///
    /// This checks kinds and versions, and refuses a repeated key at the top of a document. The objects are
    /// checked by [`validate`](Self::validate), or when they are written.
    pub fn parse(input: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse_with(input, &VfsContext::new())
    }

    /// Like [`parse`](Self::parse), within the limits of a context.
    pub fn parse_with(input: impl AsRef<[u8]>, context: &VfsContext) -> Result<Self> {
        Self::parse_within(input.as_ref(), context.settings.limits)
    }

    /// Reads a local file, within the limits of a context. This blocks.
    pub fn from_file(path: impl AsRef<Path>, context: &VfsContext) -> Result<Self> {
        let path = path.as_ref();
        let limits = context.settings.limits;
        Self::parse_within(&size::read_file(path, limits.size)?, limits)
            .map_err(|error| error.with_context(format_args!("cannot read {}", path.display())))
    }

    fn parse_within(input: &[u8], limits: Limits) -> Result<Self> {
        let mut manifest = Self::default();
        for yaml::Document { line, mut value, repeated_keys } in yaml::read(input, limits)? {
            for key in repeated_keys {
                manifest.syntax_warnings.push(judge_repeated_key(key)?);
            }
            if value["kind"] == "List" {
                value = value["items"].take();
            }
            let objects = if let Value::Array(items) = value { items } else { vec![value] };
            for object in objects.into_iter().filter(|object| !object.is_null()) {
                manifest
                    .add(object, limits)
                    .map_err(|error| error.with_context(format_args!("the document at line {line}")))?;
            }
        }
        Ok(manifest)
    }

    fn add(&mut self, object: Value, limits: Limits) -> Result<()> {
        let (Some(version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            return Err(Error::invalid("it is not an object with an apiVersion and a kind"));
        };
        match (version.split('/').next().unwrap_or_default(), kind) {
            ("kops.k8s.io" | "kops", "Cluster") => {
                self.clusters.push(Document::decode_within(object, limits)?);
            }
            ("kops.k8s.io" | "kops", "InstanceGroup") => {
                self.instance_groups.push(Document::decode_within(object, limits)?);
            }
            ("kops.k8s.io" | "kops", "SSHCredential") => {
                self.ssh_credentials.push(Document::decode_within(object, limits)?);
            }
            ("kops.k8s.io" | "kops", _) => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "its kind must be Cluster, InstanceGroup or SSHCredential",
                ));
            }
            // One of kOps' kinds under a mistyped apiVersion is no addon. Decoding says what is wrong.
            (_, "InstanceGroup" | "SSHCredential") if !version.contains('/') || version.contains("kops") => {
                drop(InstanceGroup::decode(object)?);
            }
            _ => self.addons.push(object),
        }
        Ok(())
    }

    /// All objects as YAML documents: clusters, groups, SSH keys, addons.
    pub fn to_yaml(&self) -> String {
        let mut objects = Vec::new();
        objects.extend(self.clusters.iter().map(Document::encode));
        objects.extend(self.instance_groups.iter().map(Document::encode));
        objects.extend(self.ssh_credentials.iter().map(Document::encode));
        objects.extend(self.addons.iter().cloned());
        to_yaml_documents(&objects)
    }
}

/// Go takes the last value. At the top, that loses a whole object.
fn judge_repeated_key(key: yaml::RepeatedKey) -> Result<Warning> {
    let yaml::RepeatedKey { line, path, is_top_level } = key;
    if is_top_level {
        return Err(Error::invalid(format!(
            "line {line} repeats the key {path}: is a `---` missing between two documents?"
        )));
    }
    let mut warning = Warning::new(
        "RepeatedKey",
        format!("line {line}: {path}: is given twice, and the last value counts"),
    );
    warning.path = Some(path);
    Ok(warning)
}

// An addon may be a Secret.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manifest")
            .field("clusters", &self.clusters)
            .field("instance_groups", &self.instance_groups)
            .field("ssh_credentials", &self.ssh_credentials)
            .field("addons", &self.addons.len())
            .finish_non_exhaustive()
    }
}
