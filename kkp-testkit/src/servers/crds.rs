//! The custom resource definitions that a control plane can install.

use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::error::{Context, Result};
use crate::wait::eventually;

/// A set of custom resource definitions.
///
/// The bundled ones have the real names, scopes and subresources, and accept any content. When
/// [`conformance_dir`] is set, the projects' own are read from its `upstream/crds/` instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crds {
    /// KKP's Cluster and Seed.
    Kkp,
    /// The same two as of KKP 2.21. Install one set or the other.
    Kkp2022,
    /// KubeVirt's instancetypes, preferences and presets, and CDI's DataVolume.
    Kubevirt,
    /// machine-controller's Machine, MachineSet and MachineDeployment.
    Machine,
    /// kOps' Cluster, InstanceGroup, Keyset and SSHCredential.
    Kops,
    /// KubeVirt's VirtualMachine and VirtualMachineInstance, and CDI's StorageProfile.
    KubevirtVm,
    /// KKP's Preset.
    Presets,
}

/// The folder of third-party CRDs and samples that `KKP_CONFORMANCE_DIR` names, if any.
pub fn conformance_dir() -> Option<PathBuf> {
    std::env::var_os("KKP_CONFORMANCE_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from)
}

fn definition(group: &str, version: &str, kind: &str, scope: &str, subresources: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let any_content = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": subresources,
                "schema": {"openAPIV3Schema": any_content},
            }],
        },
    })
}

fn storage_profile() -> Value {
    definition("cdi.kubevirt.io", "v1beta1", "StorageProfile", "Cluster", &json!({}))
}

impl Crds {
    fn bundled(self) -> Vec<Value> {
        let plain = |group, version, kind| definition(group, version, kind, "Namespaced", &json!({}));
        let status = json!({"status": {}});
        match self {
            Self::Kkp | Self::Kkp2022 => vec![
                definition("kubermatic.k8c.io", "v1", "Cluster", "Cluster", &status),
                definition("kubermatic.k8c.io", "v1", "Seed", "Namespaced", &status),
            ],
            Self::Kubevirt => vec![
                plain("cdi.kubevirt.io", "v1beta1", "DataVolume"),
                plain("kubevirt.io", "v1", "VirtualMachineInstancePreset"),
                plain("instancetype.kubevirt.io", "v1beta1", "VirtualMachineInstancetype"),
                plain("instancetype.kubevirt.io", "v1beta1", "VirtualMachinePreference"),
                definition(
                    "instancetype.kubevirt.io",
                    "v1beta1",
                    "VirtualMachineClusterInstancetype",
                    "Cluster",
                    &json!({}),
                ),
            ],
            Self::KubevirtVm => vec![
                definition("kubevirt.io", "v1", "VirtualMachine", "Namespaced", &status),
                plain("kubevirt.io", "v1", "VirtualMachineInstance"),
                storage_profile(),
            ],
            Self::Machine => vec![
                plain("cluster.k8s.io", "v1alpha1", "Machine"),
                definition("cluster.k8s.io", "v1alpha1", "MachineSet", "Namespaced", &status),
                definition("cluster.k8s.io", "v1alpha1", "MachineDeployment", "Namespaced", &status),
            ],
            Self::Presets => vec![definition("kubermatic.k8c.io", "v1", "Preset", "Cluster", &json!({}))],
            Self::Kops => ["Cluster", "InstanceGroup", "Keyset", "SSHCredential"]
                .map(|kind| plain("kops.k8s.io", "v1alpha2", kind))
                .into(),
        }
    }

    fn upstream(self, root: &Path) -> Result<Vec<Value>> {
        let dir = root.join("upstream/crds").join(match self {
            Self::Kkp => "kkp-current",
            Self::Kkp2022 => "kkp-2022",
            Self::Kubevirt => "kubevirt",
            Self::Machine => "machine",
            Self::Kops => "kops",
            Self::Presets => "kkp-presets",
            Self::KubevirtVm => "kubevirt-vm",
        });
        let action = format!("read the CRDs in {}", dir.display());
        // The conformance folder has no manifest of this one.
        let mut found = Vec::from_iter((self == Self::KubevirtVm).then(storage_profile));
        for entry in fs::read_dir(&dir).to(&action)? {
            let path = entry.to(&action)?.path();
            if path.extension().is_some_and(|extension| extension == "yaml") {
                let text = fs::read_to_string(path).to(&action)?;
                found.extend(serde_saphyr::from_multiple::<Value>(&text).to(&action)?);
            }
        }
        Ok(found)
    }
}

pub(crate) async fn install(client: Client, sets: &[Crds]) -> Result<()> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let mut collections = Vec::new();
    for set in sets {
        let crds = match conformance_dir() {
            Some(root) => set.upstream(&root)?,
            None => set.bundled(),
        };
        for crd in crds {
            let name = crd["metadata"]["name"].as_str().unwrap_or_default();
            let params = PatchParams::apply("kkp-testkit").force();
            let spec =
                api.patch(name, &params, &Patch::Apply(&crd)).await.to(format!("install {name}"))?.spec;
            for version in spec.versions.iter().filter(|version| version.served) {
                collections.push(format!("/apis/{}/{}/{}", spec.group, version.name, spec.names.plural));
            }
        }
    }
    for path in collections {
        let list = async || client.request_text(http::Request::get(&path).body(Vec::new()).ok()?).await.ok();
        eventually(&format!("{path} to be served"), list).await?;
    }
    Ok(())
}
