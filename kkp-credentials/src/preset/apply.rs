//! Copies a Preset into a Cluster, as KKP's dashboard does.

use kkp_core::__private::model::{Field as _, to_json};
use kkp_core::cluster::CloudSpec;
use kkp_core::{Cluster, Datacenter, Error, Result};
use kube::ResourceExt;
use serde_json::{Map, Value};

use super::access::PresetUser;
use super::model::Preset;
use super::table::{COPIED, Copied};

const LABEL: &str = "is-credential-preset";
const NAME_ANNOTATION: &str = "presetName";
const INVALIDATED_ANNOTATION: &str = "presetInvalidated";
/// A Cluster that differs from a customizable Preset in one of these does not count as made from it.
const DEFINING_SETTINGS: [&str; 4] = ["network", "routerID", "floatingIPPool", "securityGroups"];

type Block = Map<String, Value>;

impl Preset {
    /// Puts the Preset's credentials and settings into a Cluster, in memory, and marks it as KKP does.
    ///
    /// The project is the Cluster's label `project-id`, and `datacenter` is the one that it names. If the Preset is
    /// disabled, or not for this user, project or datacenter, that is `Denied`. If it lacks the Cluster's provider,
    /// that is `Invalid`. The Cluster is then unchanged.
    ///
    /// The marks are only a record. Anyone who can write a Cluster can forge them, so no controller acts on them.
    pub fn apply(&self, cluster: &mut Cluster, user: &PresetUser, datacenter: &Datacenter) -> Result<()> {
        cluster.check_types()?;
        let provider = cluster.spec.cloud.provider()?;
        let project = cluster.labels().get("project-id").map_or("", String::as_str);
        let source = self.block_for(user, project, &cluster.spec.cloud.dc, provider)?;
        let unknown = || Error::invalid(format!("no Preset can be applied to a Cluster of {provider}"));
        let copied = COPIED.iter().find(|row| row.provider == provider).ok_or_else(unknown)?;

        let mut cloud = to_json(&cluster.spec.cloud);
        let mut block = cloud[provider].as_object().cloned().unwrap_or_default();
        let is_customizable = provider == "openstack" && source["isCustomizable"] == true;
        copy_fields(copied, source, &mut block, is_customizable);
        copy_exceptions(provider, source, &to_json(&datacenter.spec)[provider], &mut block)?;
        let is_customized = is_customizable
            && DEFINING_SETTINGS.iter().any(|key| text(source.get(key)) != text(block.get(*key)));
        cloud[provider] = block.into();

        cluster.spec.cloud = CloudSpec::from_json(cloud);
        mark(cluster, (!is_customized).then(|| self.name_any()));
        Ok(())
    }
}

fn text(value: Option<&Value>) -> &str {
    value.and_then(Value::as_str).unwrap_or_default()
}

fn overwrite(block: &mut Block, key: &str, value: &Value) {
    if value.is_null() {
        block.remove(key);
    } else {
        block.insert(key.into(), value.clone());
    }
}

fn copy_fields(copied: &Copied, source: &Value, block: &mut Block, keeps_settings: bool) {
    for key in copied.credentials.iter().chain(copied.lists) {
        overwrite(block, key, &source[key]);
    }
    for key in copied.texts {
        let kept = if keeps_settings { block.get(*key) } else { source.get(key) };
        block.insert((*key).into(), text(kept).into());
    }
}

/// `datacenter` is the datacenter's block for this provider.
fn copy_exceptions(provider: &str, source: &Value, datacenter: &Value, block: &mut Block) -> Result<()> {
    let has = |key: &str| !text(source.get(key)).is_empty();
    match provider {
        "baremetal" => {
            if let Some(Value::Object(tinkerbell)) = block.get_mut("tinkerbell") {
                overwrite(tinkerbell, "kubeconfig", &source["tinkerbell"]["kubeconfig"]);
            }
        }
        "nutanix" => {
            for key in ["proxyURL", "clusterName", "projectName"].into_iter().filter(|key| has(key)) {
                overwrite(block, key, &source[key]);
            }
            if has("csiUsername") && has("csiPassword") && has("csiEndpoint") {
                let mut csi = Block::new();
                for (key, from) in [
                    ("username", "csiUsername"),
                    ("password", "csiPassword"),
                    ("endpoint", "csiEndpoint"),
                    ("port", "csiPort"),
                ] {
                    overwrite(&mut csi, key, &source[from]);
                }
                block.insert("csi".into(), csi.into());
            }
        }
        "openstack"
            if datacenter["enforceFloatingIP"] == true && text(block.get("floatingIPPool")).is_empty() =>
        {
            return Err(Error::invalid(
                "the datacenter enforces floating IPs, so spec.cloud.openstack needs a floatingIPPool",
            ));
        }
        "vsphere" => {
            // The CRD requires the object, though it may be empty.
            block.entry("infraManagementUser").or_insert_with(|| Block::new().into());
            if text(block.get("storagePolicy")).is_empty() {
                block.insert("storagePolicy".into(), text(datacenter.get("storagePolicy")).into());
            }
        }
        _ => {}
    }
    Ok(())
}

/// Replaces the marks of any earlier Preset.
fn mark(cluster: &mut Cluster, preset: Option<String>) {
    cluster.labels_mut().remove(LABEL);
    cluster.annotations_mut().retain(|key, _| key != NAME_ANNOTATION && key != INVALIDATED_ANNOTATION);
    if let Some(name) = preset {
        cluster.labels_mut().insert(LABEL.into(), "true".into());
        cluster.annotations_mut().insert(NAME_ANNOTATION.into(), name);
    }
}
